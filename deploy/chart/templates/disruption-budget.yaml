apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "millwright.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # No worker is ready while Temporal is down, which must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "millwright.labels" . | nindent 6 }}
