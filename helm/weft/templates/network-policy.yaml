{{- if .Values.networkPolicy.enabled }}
{{- $workers := dict "podSelector" (dict "matchLabels" (include "weft.labels" (list . "worker") | fromYaml)) }}
{{- range $component := list "worker" "agent" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "weft.name" $ }}-{{ $component }}
  labels: {{- include "weft.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "weft.labels" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }]
      from: {{ append (ternary $.Values.networkPolicy.apiFrom list (eq $component "worker")) $workers | toJson }}
    {{- with $.Values.networkPolicy.metricsFrom }}
    - ports: [{ port: metrics }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
