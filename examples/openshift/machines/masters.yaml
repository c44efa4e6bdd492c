# A master's config only points at the bootstrap machine, so it fits in user data.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata:
  name: example-master-0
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
    storageType: UnencryptedUserData
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: example-master-0
  labels:
    cluster.x-k8s.io/control-plane: ''
spec:
  clusterName: example
  bootstrap:
    dataSecretName: example-master
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: AWSMachine
    name: example-master-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata:
  name: example-master-1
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
        values: [example-subnet-private-us-east-1b]
  rootVolume:
    size: 120
    type: gp3
    encrypted: true
  uncompressedUserData: true
  ignition:
    version: '3.2'
    storageType: UnencryptedUserData
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: example-master-1
  labels:
    cluster.x-k8s.io/control-plane: ''
spec:
  clusterName: example
  bootstrap:
    dataSecretName: example-master
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: AWSMachine
    name: example-master-1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata:
  name: example-master-2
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
        values: [example-subnet-private-us-east-1c]
  rootVolume:
    size: 120
    type: gp3
    encrypted: true
  uncompressedUserData: true
  ignition:
    version: '3.2'
    storageType: UnencryptedUserData
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: example-master-2
  labels:
    cluster.x-k8s.io/control-plane: ''
spec:
  clusterName: example
  bootstrap:
    dataSecretName: example-master
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: AWSMachine
    name: example-master-2
