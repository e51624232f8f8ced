{{- /* An upgrade keeps what the installation made, or old and new pods would not know each other. */}}
{{- if and .Values.security.enabled (not .Values.security.tlsSecret) }}
{{- $name := include "weft.tlsSecret" . }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list .) | nindent 4 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- /* OpenSSL takes a certificate with its issuer's name, in any letter case, to be self-signed. */}}
  {{- $authority := genCA "Weft authority" 3650 }}
  {{- $names := list (include "weft.serverName" .) (include "weft.name" .) "localhost" }}
  {{- $certificate := genSignedCert (include "weft.name" .) (list "127.0.0.1") $names 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
{{- if and .Values.security.enabled (not .Values.security.accessSecret) }}
{{- $name := include "weft.accessSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list .) | nindent 4 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $access := "" }}
  {{- range $caller, $role := dict "admin" "admin" "worker" "admin" "reader" "reader" }}
  {{- $token := randAlphaNum 40 }}
  {{- $access = printf "%s%s %s token %s\n" $access $role $caller $token }}
  {{ $caller }}-token: {{ b64enc $token }}
  {{- end }}
  access: {{ b64enc $access }}
  {{- end }}
{{- end }}
