# A request with no name is a template: --name says which machines to make from it.
cluster:
  name: example
  region: us-east-1
role: node
spec:
  instanceType: m6i.large
  ami:
    id: ami-04681a1dbd79675a5
  iamInstanceProfile: example-node-profile
  subnet:
    filters:
      - name: tag:Name
        values: [example-subnet-private-us-east-1a]
  additionalSecurityGroups:
    - filters:
        - name: tag:Name
          values: [example-node]
  spotMarketOptions:
    maxPrice: '0.10'
  rootVolume:
    size: 40
    type: gp3

# Tried in order when EC2 has no capacity. Each is laid over the spec above, not over the one before it.
fallbacks:
  - instanceType: m5.large
  - subnet:
      filters:
        - name: tag:Name
          values: [example-subnet-private-us-east-1b]
  - marketType: OnDemand
timeouts:
  capacity: 2m

# The token goes to Secrets Manager, and is removed from there 15 minutes after the launch.
bootstrap:
  format: cloud-init
  ttl: 15m
  text: |
    #cloud-config
    write_files:
      - path: /run/kubeadm/join.yaml
        permissions: '0600'
        content: |
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: JoinConfiguration
          discovery:
            bootstrapToken:
              apiServerEndpoint: api.example.com:6443
              token: replace-with-a-token-of-your-own
              caCertHashes: ['sha256:replace-with-the-hash-of-your-ca']
    runcmd:
      - kubeadm join --config /run/kubeadm/join.yaml
