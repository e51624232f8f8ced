# A topology such as tree-648. One agent then serves a simulated fabric, beside a small etcd that keeps nothing,
# so that the chart runs on any cluster.
simulate: ""

# Releases that share an etcd and manage different subnets need different names.
subnet: default

image:
  # Built from deploy/Containerfile.
  repository: weft
  # The chart's appVersion where it is empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

etcd:
  # Client URLs of an etcd of Weft's own. Its traffic must not run over the managed fabric: without etcd, Weft
  # cannot repair the fabric that would carry it.
  endpoints: []
  # A Secret with ca.crt and, with clientCertificate, tls.crt and tls.key. https needs it.
  tlsSecret: ""
  clientCertificate: true
  # A user's name, and a Secret with the key `password`.
  user: ""
  passwordSecret: ""
  # Only for `simulate`: the target `etcd` of deploy/Containerfile, or any image with etcd on its PATH.
  image: weft-etcd:latest

security:
  # TLS and tokens on every listener. Without them, whoever reaches a pod controls the fabric.
  enabled: true
  # A Secret with ca.crt, tls.crt and tls.key, issued for SERVICE.NAMESPACE.svc. Empty: the chart makes one.
  tlsSecret: ""
  # A Secret with an access file `access`, and with `worker-token` and `reader-token` from it. Empty: the chart
  # makes one, which has `admin-token` too.
  accessSecret: ""

agent:
  # How the agent reaches /dev/infiniband; set one. The resource of an RDMA device plugin, such as
  # rdma/hca_shared_devices_a, needs no privilege and no capability.
  deviceResource: ""
  privileged: false
  # For nodes whose RDMA devices are in exclusive network namespace mode.
  hostNetwork: false
  nodeSelector:
    weft/management-node: "true"
  tolerations: []
  # Flags of `weft agent`, such as --device=mlx5_0.
  extraArgs: []
  podAnnotations: {}
  priorityClassName: ""
  resources:
    requests: { cpu: 100m, memory: 64Mi }

worker:
  replicas: 2
  # Agents' URLs. Empty: any ready agent of this release.
  agents: []
  # Flags of `weft serve`, such as --priority=14 or --partitions=/etc/weft/files/partitions.conf.
  extraArgs: []
  # Files for /etc/weft/files, by name.
  files: {}
  # A Secret for /etc/weft/keys, for --m-key-file and the like.
  keysSecret: ""
  # `required` leaves a worker pending rather than put it beside another.
  antiAffinity: preferred
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  priorityClassName: ""
  resources:
    requests: { cpu: 250m, memory: 256Mi }

service:
  type: ClusterIP
  port: 7471

# UFM's REST calls, on the same Service.
ufm:
  enabled: false
  port: 443

# Partition resources, and Nodes' labels and conditions. Only one release in a cluster may have it.
controller:
  enabled: false
  leafLabel: fabric.weft/leaf
  blockLabel: fabric.weft/spine-block
  nodeSelector: {}
  tolerations: []
  resources:
    requests: { cpu: 50m, memory: 64Mi }

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# The alert rules, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}

# The dashboard, in a ConfigMap with the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

networkPolicy:
  # Lets only workers reach agents, and only Weft's pods and these peers reach the API and the metrics. A caller on
  # the host's network matches no podSelector, and needs an ipBlock.
  enabled: false
  apiFrom: []
  metricsFrom: []
