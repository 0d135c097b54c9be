apiVersion: v1
kind: Service
metadata:
  name: {{ include "stator.name" . }}
  labels: {{- include "stator.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "stator.selector" . | nindent 4 }}
  ports: {{- include "stator.inferencePorts" . | nindent 4 }}
---
# Resolves to every ready pod, for gRPC clients that balance by themselves. Metrics have no
# authentication, so only this Service, which never leaves the cluster, has their port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "stator.name" . }}-headless
  labels:
    {{- include "stator.labels" . | nindent 4 }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  selector: {{- include "stator.selector" . | nindent 4 }}
  ports:
    {{- include "stator.inferencePorts" . | nindent 4 }}
    - {name: metrics, port: 8002, targetPort: metrics, appProtocol: http}
