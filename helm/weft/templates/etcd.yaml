{{- if .Values.simulate }}
{{- $name := printf "%s-etcd" (include "weft.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "etcd") | nindent 4 }}
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "weft.labels" (list . "etcd") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weft.labels" (list . "etcd") | nindent 8 }}
    spec:
      {{- include "weft.pod" . | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - etcd
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://{{ $name }}:2379
            - --auto-compaction-retention=1h
          ports:
            - { name: client, containerPort: 2379 }
          readinessProbe:
            httpGet: { path: /health, port: client }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          securityContext: {{- include "weft.nonRoot" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - { name: data, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "weft.labels" (list . "etcd") | nindent 4 }}
spec:
  selector: {{- include "weft.labels" (list . "etcd") | nindent 4 }}
  ports:
    - { name: client, port: 2379, targetPort: client }
{{- end }}
