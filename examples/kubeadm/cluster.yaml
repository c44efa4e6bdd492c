# A cluster in the shape that `clusterctl generate cluster` prints. It names no subnet and holds no bootstrap data:
# docs/kubernetes.md adds both, and takes it from an empty account to an upgrade.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: example
  namespace: default
spec:
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: example-control-plane
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AWSCluster
    name: example
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: example
  namespace: default
spec:
  region: us-east-1
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: example-control-plane
  namespace: default
spec:
  kubeadmConfigSpec: {}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: example-control-plane
  replicas: 3
  version: v1.33.4
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: example-control-plane
  namespace: default
spec:
  template:
    spec:
      # Without this, the image is looked up by the Kubernetes version. The emulator has none to find.
      ami:
        id: ami-04681a1dbd79675a5
      iamInstanceProfile: example-master-profile
      instanceType: m6i.xlarge
      rootVolume:
        size: 40
        type: gp3
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: example-md-0
  namespace: default
spec:
  clusterName: example
  replicas: 2
  selector:
    matchLabels: null
  template:
    spec:
      bootstrap:
        dataSecretName: example-join
      clusterName: example
      failureDomain: us-east-1b
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: example-md-0
      version: v1.33.4
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: example-md-0
  namespace: default
spec:
  template:
    spec:
      ami:
        id: ami-04681a1dbd79675a5
      iamInstanceProfile: example-node-profile
      instanceType: m6i.large
      rootVolume:
        size: 40
        type: gp3
