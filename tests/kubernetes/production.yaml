etcd: { tlsSecret: etcd-client }
agent:
  deviceResource: rdma/adapter
  extraArgs: [--simulate=tree-32]
worker:
  extraArgs:
    - --partitions=/etc/weft/files/partitions.conf
    - --m-key-file=/etc/weft/keys/m-key
    - --m-key-protection=2
  files: { partitions.conf: "storage=0x10: ALL=full;" }
  keysSecret: keys
networkPolicy: { enabled: true }
