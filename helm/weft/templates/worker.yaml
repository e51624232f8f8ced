{{- $name := include "weft.name" . }}
{{- $scheme := include "weft.scheme" . }}
{{- $worker := .Values.worker }}
{{- $etcd := .Values.etcd }}
{{- $endpoints := join "," $etcd.endpoints }}
{{- if and .Values.simulate (or $endpoints $etcd.tlsSecret $etcd.user) }}
{{- fail "simulate starts its own etcd, so that no real subnet's state is touched; unset the etcd values" }}
{{- else if .Values.simulate }}
{{- $endpoints = printf "http://%s-etcd:2379" $name }}
{{- else if not $endpoints }}
{{- fail "set etcd.endpoints, or try the chart with --set simulate=tree-648" }}
{{- else if ne (contains "https://" $endpoints) (not (empty $etcd.tlsSecret)) }}
{{- fail "https endpoints and etcd.tlsSecret go together; set both or neither" }}
{{- end }}
{{- $volumes := include "weft.securityVolumes" . | fromYaml }}
{{- range $volume, $secret := dict "etcd-tls" $etcd.tlsSecret "etcd-user" $etcd.passwordSecret "keys" $worker.keysSecret }}
{{- with $secret }}{{ $_ := set $volumes $volume (dict "secret" (dict "secretName" .)) }}{{ end }}
{{- end }}
{{- with $worker.files }}
{{- $_ := set $volumes "files" (dict "configMap" (dict "name" $name)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list $ "worker") | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "worker") | nindent 4 }}
spec:
  replicas: {{ $worker.replicas }}
  # Time for a new standby to copy the master's snapshot, before the next worker stops.
  minReadySeconds: 5
  # One at a time, so that a master has a standby to hand over to. A surge could wait for ever on anti-affinity.
  strategy:
    rollingUpdate:
      {{- $surge := or (eq $worker.antiAffinity "preferred") (lt (int $worker.replicas) 2) }}
      maxSurge: {{ ternary 1 0 $surge }}
      maxUnavailable: {{ ternary 0 1 $surge }}
  selector:
    matchLabels: {{- include "weft.labels" (list . "worker") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weft.labels" (list . "worker") | nindent 8 }}
      {{- /* New pods compare the new files with the cluster's policy, and say in their status what differs. */}}
      annotations: {{ dict "weft/files" (toJson $worker.files | sha256sum) | merge (deepCopy $worker.podAnnotations) | toJson }}
    spec:
      {{- include "weft.pod" . | nindent 6 }}
      nodeSelector: {{ toJson $worker.nodeSelector }}
      tolerations: {{ toJson $worker.tolerations }}
      priorityClassName: {{ quote $worker.priorityClassName }}
      {{- $peers := dict "matchLabels" (include "weft.labels" (list . "worker") | fromYaml) }}
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $peers }}
      affinity:
        podAntiAffinity:
          {{- if eq $worker.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: {{ toJson $apart }} }]
          {{- end }}
      containers:
        - name: worker
          {{- include "weft.container" . | nindent 10 }}
          args:
            - serve
            - --name=$(POD_NAME)
            - --node=$(NODE_NAME)
            - --listen=0.0.0.0:7471
            - --advertise={{ $scheme }}://$(POD_IP):7471
            - --metrics-listen=0.0.0.0:9471
            {{- if .Values.ufm.enabled }}
            - --ufm-listen=0.0.0.0:7473
            {{- end }}
            {{- range $worker.agents | default (list (printf "%s://%s-agent:7472" $scheme $name)) }}
            - --agent={{ . }}
            {{- end }}
            - --etcd={{ $endpoints }}
            - --subnet={{ .Values.subnet }}
            - --history-dir=/var/lib/weft
            {{- if $etcd.tlsSecret }}
            - --etcd-ca=/etc/weft/etcd-tls/ca.crt
            {{- if $etcd.clientCertificate }}
            - --etcd-cert=/etc/weft/etcd-tls/tls.crt
            - --etcd-key=/etc/weft/etcd-tls/tls.key
            {{- end }}
            {{- end }}
            {{- with $etcd.user }}
            {{- $_ := required "etcd.user needs etcd.passwordSecret" $etcd.passwordSecret }}
            - {{ printf "--etcd-user=%s" . | quote }}
            - --etcd-password-file=/etc/weft/etcd-user/password
            {{- end }}
            {{- range $worker.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: WEFT_SERVER, value: "{{ $scheme }}://127.0.0.1:7471" }
            {{- include "weft.securityEnvironment" . | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 7471 }
            - { name: metrics, containerPort: 9471 }
            {{- if .Values.ufm.enabled }}
            - { name: ufm, containerPort: 7473 }
            {{- end }}
          # The Service sends calls to a pod for a moment after its deletion has begun.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          resources: {{ toJson $worker.resources }}
          securityContext: {{- include "weft.nonRoot" . | nindent 12 }}
          volumeMounts:
            - { name: history, mountPath: /var/lib/weft }
            {{- include "weft.volumeMounts" $volumes | trim | nindent 12 }}
      volumes:
        # A new pod gets the history from the other workers.
        - { name: history, emptyDir: {} }
        {{- include "weft.volumes" $volumes | trim | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "worker") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "weft.labels" (list . "worker") | nindent 6 }}
---
# A standby passes on what needs the master, so any worker will do.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "worker") | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "weft.labels" (list . "worker") | nindent 4 }}
  ports:
    - { name: grpc, port: {{ .Values.service.port }}, targetPort: grpc }
    {{- if .Values.ufm.enabled }}
    - { name: ufm, port: {{ .Values.ufm.port }}, targetPort: ufm }
    {{- end }}
