# Prometheus rules for the worker's metrics. Every worker reports the same values, so each rule takes their max.
# A series goes when its cause does, and its alert with it.
groups:
  - name: millwright
    rules:
      - alert: MillwrightPoolIsShort
        expr: >-
          max by (account, region, cluster, pool) (millwright_pool_running_members)
          < max by (account, region, cluster, pool) (millwright_pool_wanted_members)
        for: 15m
        annotations:
          summary: Pool {{ $labels.pool }} of {{ $labels.cluster }} is short. Run millwright describe {{ $labels.pool }}.
      - alert: MillwrightOperationFailed
        expr: max by (cluster, workflow, type) (millwright_failed_operations) > 0
        annotations:
          summary: A {{ $labels.workflow }} of {{ $labels.cluster }} failed as {{ $labels.type }}. Run millwright operations.
      - alert: MillwrightClusterIsUnhealthy
        expr: max by (cluster) (millwright_needs_attention{status="unhealthy"}) > 0
        for: 5m
        annotations:
          summary: A machine or pool of {{ $labels.cluster }} is unhealthy. Run millwright operations.
      - alert: MillwrightNeedsAttention
        expr: max by (cluster, status) (millwright_needs_attention{status!~"failed|unhealthy|paused"}) > 0
        for: 20m
        annotations:
          summary: Cluster {{ $labels.cluster }} needs attention ({{ $labels.status }}). Run millwright operations.
      - alert: MillwrightPauseIsLong
        expr: max by (cluster) (millwright_needs_attention{status="paused"}) > 0
        for: 24h
        annotations:
          summary: Nothing has healed {{ $labels.cluster }} for a day. Run millwright resume when the freeze is over.
      - alert: MillwrightSnapshotIsOld
        expr: >-
          max by (account, region, cluster) (millwright_snapshot_age_seconds)
          > 2 * max by (account, region, cluster) (millwright_snapshot_every_seconds)
        for: 10m
        annotations:
          summary: The newest snapshot of {{ $labels.cluster }} is {{ $value | humanizeDuration }} old. Run millwright snapshot.
      - alert: MillwrightIsBlind
        expr: absent(millwright_overview_up == 1)
        for: 5m
        annotations:
          summary: No worker can read Temporal and EC2, so clusters may not be healing.
