# Stands in for AWS's cloud controller, whose image is not to be had offline: on each Node, it lifts that controller's taint.
apiVersion: v1
kind: ServiceAccount
metadata: { name: cloud-controller, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: cloud-controller }
rules: [{ apiGroups: [''], resources: [nodes], verbs: [get, patch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: cloud-controller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cloud-controller }
subjects: [{ kind: ServiceAccount, name: cloud-controller, namespace: kube-system }]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: cloud-controller, namespace: kube-system }
spec:
  selector: { matchLabels: { app: cloud-controller } }
  template:
    metadata: { labels: { app: cloud-controller } }
    spec:
      hostNetwork: true
      serviceAccountName: cloud-controller
      tolerations: [{ operator: Exists }]
      # The hosts have their network plugin already. This makes the add-on look like one.
      volumes:
        - { name: cni, hostPath: { path: /etc/cni/net.d } }
        - { name: shell, hostPath: { path: /usr/bin/dash } }
      initContainers:
        - name: initialize
          image: registry.k8s.io/kube-proxy:v1.33.4
          # An API server that has just started refuses calls, and the kubelet would wait ten seconds to try again.
          command:
            [/sh, -c, 'until kubectl taint node $(NODE) node.cloudprovider.kubernetes.io/uninitialized-; do :; done']
          volumeMounts: [{ name: shell, mountPath: /sh }]
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: KUBERNETES_SERVICE_HOST, value: 10.0.255.254 }
            - { name: KUBERNETES_SERVICE_PORT, value: '6443' }
      containers: [{ name: idle, image: 'registry.k8s.io/pause:3.10' }]
