{{- if .Values.serviceMonitor.enabled }}
{{- $name := printf "%s-metrics" (include "weft.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  # A worker that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector: {{- include "weft.labels" (list .) | nindent 4 }}
  ports:
    - { name: metrics, port: 9471, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ include "weft.labels" (list . "metrics") | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels: {{- include "weft.labels" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scheme: {{ include "weft.scheme" . }}
      {{- if .Values.security.enabled }}
      authorization:
        credentials: { name: {{ include "weft.accessSecret" . }}, key: reader-token }
      tlsConfig:
        serverName: {{ include "weft.serverName" . }}
        ca:
          secret: { name: {{ include "weft.tlsSecret" . }}, key: ca.crt }
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weft.name" . }}
  labels: {{ include "weft.labels" (list . "metrics") | fromYaml | merge (deepCopy .Values.prometheusRule.labels) | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weft.name" . }}-dashboard
  labels: {{ include "weft.labels" (list . "metrics") | fromYaml | merge (deepCopy .Values.dashboard.labels) | toJson }}
data: {{- (.Files.Glob "files/weft.json").AsConfig | nindent 2 }}
{{- end }}
