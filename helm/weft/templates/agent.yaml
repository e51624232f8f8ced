{{- $name := printf "%s-agent" (include "weft.name" .) }}
{{- $agent := .Values.agent }}
{{- $real := not .Values.simulate }}
{{- if and $real (eq (empty $agent.deviceResource) (not $agent.privileged)) }}
{{- fail "set either agent.deviceResource, to an RDMA device plugin's resource, or agent.privileged=true" }}
{{- end }}
{{- $resources := deepCopy $agent.resources }}
{{- if and $real $agent.deviceResource }}
{{- $_ := merge $resources (dict "limits" (dict $agent.deviceResource 1)) }}
{{- end }}
{{- $volumes := include "weft.securityVolumes" . | fromYaml }}
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" $real }}
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "agent") | nindent 4 }}
spec:
  {{- if not $real }}
  # Two agents would simulate two fabrics.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "weft.labels" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weft.labels" (list . "agent") | nindent 8 }}
      annotations: {{ toJson $agent.podAnnotations }}
    spec:
      {{- include "weft.pod" . | nindent 6 }}
      {{- if $real }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      hostNetwork: {{ $agent.hostNetwork }}
      dnsPolicy: {{ ternary "ClusterFirstWithHostNet" "ClusterFirst" $agent.hostNetwork }}
      {{- end }}
      tolerations: {{ toJson $agent.tolerations }}
      priorityClassName: {{ quote $agent.priorityClassName }}
      containers:
        - name: agent
          {{- include "weft.container" . | nindent 10 }}
          args:
            - agent
            - --listen=0.0.0.0:7472
            - --metrics-listen=0.0.0.0:9472
            {{- with .Values.simulate }}
            - {{ printf "--simulate=%s" . | quote }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "weft.securityEnvironment" . | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 7472 }
            - { name: metrics, containerPort: 9472 }
          resources: {{ toJson $resources }}
          securityContext:
            {{- if not $real }}
            {{- include "weft.nonRoot" . | nindent 12 }}
            {{- else }}
            # Root owns the device files.
            runAsUser: 0
            {{- if $agent.privileged }}
            # Only privilege lets a container open a host's device without a device plugin.
            privileged: true
            readOnlyRootFilesystem: true
            {{- else }}
            {{- include "weft.restricted" . | nindent 12 }}
            {{- end }}
            {{- end }}
          volumeMounts:
            {{- include "weft.volumeMounts" $volumes | trim | nindent 12 }}
            {{- if and $real $agent.privileged }}
            {{- $_ := set $volumes "devices" (dict "hostPath" (dict "path" "/dev/infiniband" "type" "Directory")) }}
            - { name: devices, mountPath: /dev/infiniband }
            {{- end }}
      volumes: {{- include "weft.volumes" $volumes | trim | nindent 8 }}
---
# A worker that loses its agent connects again, and so reaches another.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "agent") | nindent 4 }}
spec:
  selector: {{- include "weft.labels" (list . "agent") | nindent 4 }}
  ports:
    - { name: grpc, port: 7472, targetPort: grpc }
