# A cluster in the shape that `clusterctl generate cluster` prints. Its network and the API's endpoint come from a second file:
#   millwright apply -f cluster.yaml -f network.json
# No Node becomes Ready without a network plugin. The end of this file shows how to add one.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: example
  namespace: default
  labels:
    network: plugin
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.244.0.0/16]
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
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
    joinConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: example-control-plane
  replicas: 3
  version: v1.36.3
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: example-control-plane
  namespace: default
spec:
  template:
    spec:
      # This id is the emulator's. On AWS, give your own image's, or remove `ami` to look one up by the version.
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
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: example-md-0
      clusterName: example
      failureDomain: us-east-1b
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: example-md-0
      version: v1.36.3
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
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: example-md-0
  namespace: default
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: '{{ ds.meta_data.local_hostname }}'

# To add a network plugin, download its manifest as plugin.yaml, and see that its pod range is the one above. Then wrap it:
#   kubectl create configmap network-plugin --from-file=plugin.yaml --dry-run=client -o yaml > network-plugin.yaml
# Uncomment the lines below, and add -f network-plugin.yaml to your commands.
# ---
# apiVersion: addons.cluster.x-k8s.io/v1beta2
# kind: ClusterResourceSet
# metadata:
#   name: network-plugin
# spec:
#   clusterSelector:
#     matchLabels:
#       network: plugin
#   resources:
#     - kind: ConfigMap
#       name: network-plugin
#   strategy: Reconcile
