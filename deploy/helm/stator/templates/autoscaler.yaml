{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "stator.name" $ }}
  labels: {{- include "stator.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "stator.name" $ }}}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: stator_queue_seconds}
        target: {type: AverageValue, averageValue: {{ int .targetQueueMilliseconds }}m}
  # Queue time is nearly 0 below saturation and huge above it, so its ratio to the target
  # overstates the change that is needed, in both directions.
  behavior:
    scaleUp:
      policies: [{type: Percent, value: 50, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- end }}
