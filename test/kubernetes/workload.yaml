apiVersion: v1
kind: ConfigMap
metadata: { name: first-day }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: 'registry.k8s.io/pause:3.10' }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: web-budget }
spec:
  minAvailable: 1
  selector: { matchLabels: { app: web } }
---
# In place of kubeadm's add-on. Its image runs `pause`.
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: kube-proxy, namespace: kube-system }
spec:
  selector: { matchLabels: { k8s-app: kube-proxy } }
  template:
    metadata: { labels: { k8s-app: kube-proxy } }
    spec:
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      containers: [{ name: kube-proxy, image: 'registry.k8s.io/kube-proxy:v1.33.4' }]
