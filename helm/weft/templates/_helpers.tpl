{{/* Short enough to take a suffix. */}}
{{- define "weft.name" -}}
{{- ternary .Release.Name (printf "%s-weft" .Release.Name) (contains "weft" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* Every pod's certificate is checked against this name, since pods are reached by address. */}}
{{- define "weft.serverName" -}}
{{ include "weft.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "weft.scheme" -}}
{{ ternary "https" "http" .Values.security.enabled }}
{{- end }}

{{- define "weft.tlsSecret" -}}
{{ .Values.security.tlsSecret | default (printf "%s-tls" (include "weft.name" .)) }}
{{- end }}

{{- define "weft.accessSecret" -}}
{{ .Values.security.accessSecret | default (printf "%s-access" (include "weft.name" .)) }}
{{- end }}

{{/* Takes a list: the context, and a component if there is one. */}}
{{- define "weft.labels" -}}
app.kubernetes.io/name: weft
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- range rest . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "weft.restricted" -}}
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
readOnlyRootFilesystem: true
seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "weft.nonRoot" -}}
{{ include "weft.restricted" . }}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
{{- end }}

{{- define "weft.pod" -}}
automountServiceAccountToken: false
# Service links would add variables that start with WEFT_, like weft's own settings.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
{{- end }}

{{/* What the containers of workers and agents share. */}}
{{- define "weft.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
livenessProbe:
  httpGet: { path: /livez, port: metrics, scheme: {{ include "weft.scheme" . | upper }} }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: metrics, scheme: {{ include "weft.scheme" . | upper }} }
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{/* In the environment, so that a `weft` started by `kubectl exec` has them too. */}}
{{- define "weft.securityEnvironment" -}}
{{- if .Values.security.enabled -}}
- { name: WEFT_TLS_CERT, value: /etc/weft/tls/tls.crt }
- { name: WEFT_TLS_KEY, value: /etc/weft/tls/tls.key }
- { name: WEFT_TLS_CA, value: /etc/weft/tls/ca.crt }
- { name: WEFT_TLS_SERVER_NAME, value: {{ include "weft.serverName" . }} }
- { name: WEFT_ACCESS_FILE, value: /etc/weft/access/access }
- { name: WEFT_TOKEN_FILE, value: /etc/weft/access/worker-token }
{{- else -}}
- { name: WEFT_ALLOW_UNAUTHENTICATED, value: "true" }
{{- end }}
{{- end }}

{{/* Takes a dictionary of volumes' sources, and mounts each under /etc/weft by its name. */}}
{{- define "weft.volumeMounts" -}}
{{- range $name, $_ := . }}
- { name: {{ $name }}, mountPath: /etc/weft/{{ $name }}, readOnly: true }
{{- end }}
{{- end }}

{{- define "weft.volumes" -}}
{{- range $name, $source := . }}
- {{ merge (dict "name" $name) $source | toJson }}
{{- end }}
{{- end }}

{{- define "weft.securityVolumes" -}}
{{- if .Values.security.enabled -}}
tls: { secret: { secretName: {{ include "weft.tlsSecret" . | quote }} } }
access: { secret: { secretName: {{ include "weft.accessSecret" . | quote }} } }
{{- end }}
{{- end }}
