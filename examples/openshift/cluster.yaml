apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: example
  namespace: openshift-cluster-api-guests
spec:
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: AWSCluster
    name: example
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: example
  namespace: openshift-cluster-api-guests
spec:
  region: us-east-1
  additionalTags:
    team: platform
  s3Bucket:
    name: openshift-bootstrap-data-example
    presignedURLDuration: 1h0m0s
    bestEffortDeleteObjects: false
