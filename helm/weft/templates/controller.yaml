{{- if .Values.controller.enabled }}
{{- $name := printf "%s-controller" (include "weft.name" .) }}
{{- $role := printf "%s-%s" .Release.Namespace $name }}
{{- $controller := .Values.controller }}
{{- $labels := include "weft.labels" (list . "controller") }}
{{- $volumes := include "weft.securityVolumes" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- $labels | nindent 4 }}
rules:
  # It patches a Partition for the finalizer.
  - { apiGroups: [fabric.weft], resources: [partitions], verbs: [list, watch, patch] }
  - { apiGroups: [fabric.weft], resources: [partitions/status], verbs: [patch] }
  - { apiGroups: [""], resources: [nodes], verbs: [list, watch] }
  # This covers labels too, but not taints or anything else in a Node's spec.
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  - { apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "weft.pod" . | fromYaml | merge (dict "automountServiceAccountToken" true) | toYaml | nindent 6 }}
      nodeSelector: {{ toJson $controller.nodeSelector }}
      tolerations: {{ toJson $controller.tolerations }}
      containers:
        - name: controller
          {{- include "weft.container" . | nindent 10 }}
          args:
            - controller
            - --server={{ include "weft.scheme" . }}://{{ include "weft.name" . }}:{{ .Values.service.port }}
            - --metrics-listen=0.0.0.0:9473
            - {{ printf "--leaf-label=%s" $controller.leafLabel | quote }}
            - {{ printf "--block-label=%s" $controller.blockLabel | quote }}
          env: {{- include "weft.securityEnvironment" . | nindent 12 }}
          ports:
            - { name: metrics, containerPort: 9473 }
          resources: {{ toJson $controller.resources }}
          securityContext: {{- include "weft.nonRoot" . | nindent 12 }}
          volumeMounts: {{- include "weft.volumeMounts" $volumes | trim | nindent 12 }}
      volumes: {{- include "weft.volumes" $volumes | trim | nindent 8 }}
{{- end }}
