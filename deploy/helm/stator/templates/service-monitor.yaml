{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "stator.name" . }}
  labels:
    {{- include "stator.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Makes job="stator" whatever the release is called, as the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "stator.selector" . | nindent 6 }}
      app.kubernetes.io/component: headless
  endpoints:
    - port: metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}
