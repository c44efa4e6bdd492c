# Prometheus rules for the worker's metrics. Every worker reports the same values, so each rule takes their max.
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
      - alert: MillwrightNeedsAttention
        expr: max by (cluster, status) (millwright_needs_attention{status!="failed"}) > 0
        for: 20m
        annotations:
          summary: Work on {{ $labels.cluster }} is {{ $labels.status }}. See "needs attention" in the web UI.
      - alert: MillwrightIsBlind
        expr: absent(millwright_overview_up == 1)
        for: 5m
        annotations:
          summary: No worker can read Temporal and EC2, so pools may not be healing.
