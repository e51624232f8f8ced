{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $peers := dict }}
{{- range $component := list "worker" "controller" }}
{{- $labels := include "weft.labels" (list $ $component) | fromYaml }}
{{- $_ := set $peers $component (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- $callers := dict "worker" (concat $policy.apiFrom (list $peers.worker $peers.controller)) }}
{{- /* A policy does not cover pods on the host's network, so none pretends to. */}}
{{- if or .Values.simulate (not .Values.agent.hostNetwork) }}
{{- $_ := set $callers "agent" (list $peers.worker) }}
{{- else if not .Values.security.enabled }}
{{- fail "a NetworkPolicy cannot protect agents with agent.hostNetwork; leave security.enabled on" }}
{{- end }}
{{- range $component, $from := $callers }}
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
    - ports: [{ port: grpc }{{ if and $.Values.ufm.enabled (eq $component "worker") }}, { port: ufm }{{ end }}]
      from: {{ toJson $from }}
    {{- with $policy.metricsFrom }}
    - ports: [{ port: metrics }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
