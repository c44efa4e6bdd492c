# Its config is too large for user data, so it goes through the cluster's bucket.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata:
  name: example-bootstrap
  labels:
    cluster.x-k8s.io/control-plane: ''
spec:
  instanceType: m6i.xlarge
  ami:
    id: ami-04681a1dbd79675a5
  iamInstanceProfile: example-master-profile
  sshKeyName: ''
  publicIP: false
  subnet:
    filters:
      - name: tag:Name
        values: [example-subnet-private-us-east-1a]
  rootVolume:
    size: 120
    type: gp3
    encrypted: true
  uncompressedUserData: true
  ignition:
    version: '3.2'
    storageType: ClusterObjectStore
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: example-bootstrap
  labels:
    cluster.x-k8s.io/control-plane: ''
spec:
  clusterName: example
  bootstrap:
    dataSecretName: example-bootstrap
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: AWSMachine
    name: example-bootstrap
