{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "millwright.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "millwright.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson $labels }}
{{- /* Each metric gets this release's job, or another team's workers would hide that these are down. */}}
{{- $job := printf `${0}{job="%s/%s"}` .Release.Namespace .Release.Name }}
spec: {{- regexReplaceAll `millwright_\w+` (.Files.Get "alerts.yaml") $job | replace "}{" "," | nindent 2 }}
{{- end }}
