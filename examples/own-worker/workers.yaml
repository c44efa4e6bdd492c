# The workers of ../openshift. Their config only points at the masters, so it fits in user data.
bootstrap:
  format: ignition
  text: |
    {
      "ignition": {
        "version": "3.2.0",
        "config": { "merge": [{ "source": "https://api-int.example.com:22623/config/worker" }] }
      }
    }
machines:
  - name: example-worker-0
    role: node
    spec: &spec
      instanceType: m6i.large
      ami: { id: ami-04681a1dbd79675a5 }
      iamInstanceProfile: example-node-profile
      subnet: { filters: [{ name: 'tag:Name', values: [example-subnet-private-*] }] }
      ignition: { version: '3.2', storageType: UnencryptedUserData }
  - name: example-worker-1
    role: node
    spec: *spec
