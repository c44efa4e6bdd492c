# Required. The image that you built from the Dockerfile, with its tag or digest.
image: ''
imagePullSecrets: []
replicas: 2

# A Secret of yours, whose keys become variables: MILLWRIGHT_SEAL_KEYS, and perhaps TEMPORAL_API_KEY.
secret: millwright
# The worker's other settings, such as TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE.
env: {}
# A Secret to mount at /etc/millwright, for Temporal's certificates or a codec's module.
filesSecret: ''

serviceAccount:
  # For IRSA, give eks.amazonaws.com/role-arn. EKS Pod Identity needs no annotation.
  annotations: {}

resources:
  requests: { cpu: 250m, memory: 640Mi }
  limits: { memory: 1536Mi }

# More than MILLWRIGHT_SHUTDOWN_GRACE, MILLWRIGHT_AWS_TIMEOUT and 3 seconds together.
terminationGracePeriodSeconds: 30

nodeSelector: {}
tolerations: []

monitoring:
  # Adds a PodMonitor, and alerts.yaml as a PrometheusRule. Both need the Prometheus Operator.
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}
