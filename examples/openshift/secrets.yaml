# Stand-ins. Real configs are secret: keep them out of version control, and pass them with --bootstrap NAME=FILE.
apiVersion: v1
kind: Secret
metadata:
  name: example-bootstrap
stringData:
  format: ignition
  value: |
    {
      "ignition": { "version": "3.2.0" },
      "storage": { "files": [{ "path": "/etc/motd", "overwrite": true, "contents": { "source": "data:,bootstrap" } }] }
    }
---
apiVersion: v1
kind: Secret
metadata:
  name: example-master
stringData:
  format: ignition
  value: |
    {
      "ignition": {
        "version": "3.2.0",
        "config": { "merge": [{ "source": "https://api-int.example.com:22623/config/master" }] }
      }
    }
