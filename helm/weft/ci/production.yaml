etcd:
  endpoints: ["https://etcd-1.example:2379", "https://etcd-2.example:2379"]
  tlsSecret: etcd-client
  user: weft
  passwordSecret: etcd-password
security: { tlsSecret: own-tls, accessSecret: own-access }
agent:
  deviceResource: rdma/hca_shared_devices_a
  tolerations: [{ operator: Exists }]
worker:
  antiAffinity: required
  extraArgs: [--partitions=/etc/weft/files/partitions.conf]
  files: { partitions.conf: "Default=0x7fff, ipoib: ALL=full;" }
  keysSecret: fabric-keys
controller: { enabled: true }
ufm: { enabled: true }
serviceMonitor: { enabled: true }
prometheusRule: { enabled: true }
dashboard: { enabled: true }
networkPolicy:
  enabled: true
  apiFrom: [{ podSelector: { matchLabels: { app: scheduler } } }]
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
