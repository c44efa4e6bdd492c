apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "millwright.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
