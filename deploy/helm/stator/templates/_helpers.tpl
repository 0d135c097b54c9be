{{/* Leaves room for "-headless" in a name of 63 characters. */}}
{{- define "stator.name" -}}
{{- $name := ternary .Release.Name (printf "%s-stator" .Release.Name) (contains "stator" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "stator.selector" -}}
app.kubernetes.io/name: stator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stator.labels" -}}
{{ include "stator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes (list VALUES PATH). The kubelet has no client certificate, so under mutual TLS it can
only connect. That still says much: the ports open once the models are warm. */}}
{{- define "stator.probe" -}}
{{- $tls := (first .).tls -}}
{{- if $tls.mutual -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {port: http, path: {{ last . }}, scheme: {{ if $tls.secretName }}HTTPS{{ else }}HTTP{{ end }}}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{/* The names of the Secrets in use, by the folder under /etc/stator where each is mounted. */}}
{{- define "stator.secrets" -}}
{{- with .Values.tls.secretName }}
tls: {{ quote . }}
{{- end }}
{{- with .Values.tokens.secretName }}
client: {{ quote . }}
{{- end }}
{{- with .Values.tokens.adminSecretName }}
admin: {{ quote . }}
{{- end }}
{{- end }}

{{- define "stator.inferencePorts" -}}
{{- $isPlain := not .Values.tls.secretName -}}
- {name: http, port: 8000, targetPort: http, appProtocol: {{ ternary "http" "https" $isPlain }}}
- {name: grpc, port: 8001, targetPort: grpc, appProtocol: {{ ternary "kubernetes.io/h2c" "https" $isPlain }}}
{{- end }}
