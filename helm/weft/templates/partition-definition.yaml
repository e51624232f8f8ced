{{- if .Values.controller.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: partitions.fabric.weft
  labels: {{- include "weft.labels" (list . "controller") | nindent 4 }}
  # Deleting the definition would delete every Partition.
  annotations: { helm.sh/resource-policy: keep }
spec:
  group: fabric.weft
  scope: Cluster
  names: { kind: Partition, plural: partitions, singular: partition }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: PKey, type: string, jsonPath: .spec.pkey }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: An InfiniBand partition. Its members are the ports in `guids`, and those of the selected Nodes.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: { type: string, maxLength: 63 }
            spec:
              type: object
              required: [pkey]
              properties:
                pkey:
                  description: The key, in quotes, from "0x0001" to "0x7ffe".
                  type: string
                  maxLength: 16
                  x-kubernetes-validations:
                    - { rule: self == oldSelf, message: the key cannot change; make a new Partition }
                guids:
                  description: Port GUIDs, in quotes, such as "0x0002c90300001235".
                  type: array
                  maxItems: 49151
                  items: { type: string }
                nodeSelector:
                  description: Selects Nodes by their labels.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: { type: string }
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string }
                          operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                          values: { type: array, items: { type: string } }
                  # The API server drops a misspelt field, and what was left would select every Node.
                  x-kubernetes-validations:
                    - rule: has(self.matchLabels) || has(self.matchExpressions)
                      message: give matchLabels or matchExpressions
                membership:
                  description: Limited members reach only full ones. The default is Full.
                  type: string
                  enum: [Full, Limited]
                index0:
                  description: Puts the key first in the members' tables, which makes them tenants.
                  type: boolean
                ipoib:
                  description: Gives the partition an IPoIB broadcast group.
                  type: boolean
                mtuBytes:
                  description: The broadcast group's MTU. The default is 2048.
                  type: integer
                  enum: [256, 512, 1024, 2048, 4096]
                rateMbps:
                  description: The broadcast group's rate. The default is 10000.
                  type: integer
                  format: int32
                  minimum: 1
                serviceLevel:
                  description: The service level of its paths, where QoS is on.
                  type: integer
                  minimum: 0
                  maximum: 15
            status:
              type: object
              properties:
                conditions:
                  description: Ready is true when the members' ports hold the key, and no others do.
                  type: array
                  items:
                    type: object
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
                      observedGeneration: { type: integer }
                nodes:
                  description: The ports of the selected Nodes.
                  type: array
                  items:
                    type: object
                    properties:
                      name: { type: string }
                      guids: { type: array, items: { type: string } }
{{- end }}
