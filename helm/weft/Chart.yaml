apiVersion: v2
name: weft
description: An InfiniBand subnet manager, with agents on the management nodes and workers anywhere
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [infiniband, rdma, subnet-manager]
