# Alert rules for `host serve`. Name this file under `rule_files` in Prometheus's config.
groups:
  - name: host
    rules:
      - alert: HostRunsFail
        expr: >
          sum by (agent) (rate(host_runs_total{outcome="failed"}[10m]))
          / sum by (agent) (rate(host_runs_total{outcome=~"done|failed"}[10m])) > 0.1
        for: 5m
        annotations:
          summary: More than a tenth of the runs of {{ $labels.agent }} fail. See `host sessions --status failed`.
      - alert: HostRunsAreSlow
        expr: histogram_quantile(0.95, sum by (agent, le) (rate(host_run_seconds_bucket[10m]))) > 120
        for: 10m
        annotations:
          summary: One run in twenty of {{ $labels.agent }} takes over two minutes.
      - alert: HostToolFails
        expr: >
          sum by (tool) (rate(host_tool_calls_total{outcome!~"ok|nothing_matched|not_found|denied|invalid_input"}[10m]))
          / sum by (tool) (rate(host_tool_calls_total[10m])) > 0.2
        for: 5m
        annotations:
          summary: More than a fifth of the calls of {{ $labels.tool }} fail. See `host doctor`.
      - alert: HostBreakerIsOpen
        expr: host_breaker_open > 0
        for: 2m
        annotations:
          summary: The breaker of {{ $labels.of }} is open. See `host sessions --incidents breaker`.
      - alert: HostQueueStays
        expr: host_queued_sessions > 0
        for: 10m
        annotations:
          summary: Sessions have waited for a worker for ten minutes.
      - alert: HostBrakeIsOn
        expr: host_brakes > 0
        annotations:
          summary: A brake is on. See `host brake list`.
