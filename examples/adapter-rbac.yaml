# The least that Millwright's Kubernetes adapter needs. With kubeadm that is still a great deal: whoever can run a
# command in etcd, or make a pod in kube-system, is as good as cluster-admin. Guard its kubeconfig accordingly.
# In a cluster that kubeadm did not make, the rules marked "kubeadm" can go.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: millwright
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright
rules:
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, patch, delete]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list]
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  # Optional: just before an instance's deadline, a drain deletes the pods that it could not evict.
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete]
  # A drain leaves a DaemonSet's pods, and does not wait for their volumes.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: ['']
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # kubeadm: lets new API servers reach the kubelets.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: ['kubeadm:apiserver-kubelet-client']
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ['system:kubelet-api-admin']
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: millwright
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kubeadm-config]
    verbs: [get, update]
  # kubeadm: join tokens, and the pod that uploads the certificates.
  - apiGroups: ['']
    resources: [secrets, pods]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [millwright-upload-certs]
    verbs: [delete]
  - apiGroups: ['']
    resources: [pods]
    resourceNames: [millwright-upload-certs]
    verbs: [get, delete]
  # kubeadm: etcdctl.
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [get, create]
  # kubeadm: gives kube-proxy the masters' version.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [kube-proxy]
    verbs: [patch]
  # kubeadm: gives CoreDNS the image that a KubeadmConfigSpec names.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [coredns]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright }
subjects: [{ kind: ServiceAccount, name: millwright, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: millwright }
subjects: [{ kind: ServiceAccount, name: millwright, namespace: kube-system }]
