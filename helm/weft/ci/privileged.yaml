etcd: { endpoints: ["http://etcd.example:2379"] }
security: { enabled: false }
agent: { privileged: true, hostNetwork: true }
worker: { replicas: 1, agents: ["http://sm-1.example:7472", "http://sm-2.example:7472"] }
serviceMonitor: { enabled: true }
