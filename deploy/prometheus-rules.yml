# Alert rules for Tidings. List this file under `rule_files`, and name the scrape job `tidings`.
#
# Every node of a cluster reports the whole store's figures for each destination, so these take
# the max over nodes, and never their sum.
groups:
  - name: tidings
    rules:
      - alert: TidingsDown
        expr: up{job="tidings"} == 0 or absent(up{job="tidings"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot scrape Tidings {{ $labels.instance }}"

      - alert: TidingsStoreFailing
        expr: tidings_store_up == 0 or increase(tidings_commit_failures_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read or write its store"

      - alert: TidingsSlowCommits
        expr: histogram_quantile(0.99, rate(tidings_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred on {{ $labels.instance }} takes over a second"

      - alert: TidingsDestinationDown
        expr: min by (job, destination) (tidings_destination_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.destination }} cannot be reached"

      - alert: TidingsManyRetries
        expr: |
          max by (job, destination) (increase(tidings_retries_total[5m]))
            / (max by (job, destination) (increase(tidings_attempts_total[5m])) >= 20) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts at {{ $labels.destination }} must be retried"

      - alert: TidingsManyDeaths
        expr: sum by (job) (max by (job, destination) (rate(tidings_deaths_total[2m]))) * 60 > 100
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanize }} deliveries die each minute"

      - alert: TidingsBacklog
        expr: sum by (job) (max by (job, destination) (tidings_pending)) > 1e6
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} deliveries are pending"

      - alert: TidingsOldDelivery
        expr: |
          max by (job, destination) (tidings_oldest_pending_seconds) > 3600
            unless max by (job, destination) (tidings_destination_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A delivery to {{ $labels.destination }} has been due for {{ $value | humanizeDuration }}"

      - alert: TidingsQueueUnpulled
        expr: max by (job, destination) (tidings_alerts_firing{name="unpulled"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "Nobody pulls what is first in {{ $labels.destination }}"

      - alert: TidingsMemoryHigh
        expr: tidings_memory_used_bytes / tidings_memory_limit_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory"

      - alert: TidingsDiskLow
        expr: tidings_disk_free_bytes / tidings_disk_size_bytes < 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the disk of {{ $labels.instance }} is free"

      - alert: TidingsConnectionsHigh
        expr: tidings_connections / tidings_connections_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of the connections that it can take"
