# Prometheus alert rules, for origins that are scraped as the job "seawall". docs/runbook.md says what to do about
# each. Every origin reports on the whole system, so most rules take the worst of their reports.
groups:
  - name: seawall
    rules:
      - alert: SeawallOriginDown
        expr: up{job="seawall"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The origin {{ $labels.instance }} cannot be scraped"

      - alert: SeawallRefusing
        expr: >-
          sum by (job) (rate(seawall_replies_total{status=~"503|5xx"}[5m]))
          / sum by (job) (rate(seawall_replies_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a server error"

      - alert: SeawallSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(seawall_reply_seconds_bucket[5m]))) > 0.256
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One request in a hundred takes more than a quarter of a second"

      - alert: SeawallMysqlDown
        expr: min by (job) (seawall_mysql_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "An origin cannot reach MySQL"

      - alert: SeawallRedisDown
        expr: max by (job) (seawall_redis_lanes_down) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} lanes have no Redis primary, and their likes go straight to MySQL"

      - alert: SeawallSourceDown
        expr: min by (job, namespace) (seawall_source_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The source of {{ $labels.namespace }} cannot be reached"

      - alert: SeawallFollowerBehind
        expr: max by (job, namespace) (seawall_source_lag_seconds) > 3
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Changes to the tables of {{ $labels.namespace }} are not being followed"

      - alert: SeawallAuditFoundStale
        expr: max by (job) (delta(seawall_audit_stale_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Cached items differed from their source, and nobody had announced it"

      - alert: SeawallKafkaDown
        expr: min by (job) (seawall_kafka_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An origin cannot reach Kafka, and relays likes straight to MySQL"

      - alert: SeawallDeadLetters
        expr: max by (job) (delta(seawall_kafka_dead_letters[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Malformed events went to the dead-letter topic"

      - alert: SeawallRegionBehind
        expr: min by (job, address) (seawall_follower_lag_seconds{kind="region"}) > 30
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The likes of the region at {{ $labels.address }} are not arriving"

      - alert: SeawallDeliveryBehind
        expr: min by (job, follower) (seawall_follower_lag_seconds{kind!="region"}) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Changes are not reaching {{ $labels.follower }}"

      - alert: SeawallChangesMissed
        expr: max by (job, follower) (delta(seawall_follower_missed_seconds[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.follower }} was away for too long, and has missed changes for good"

      # One Redis that never had a replica is a supported set-up.
      - alert: SeawallReplicaMissing
        expr: >-
          max by (job, node) (seawall_redis_replicas) == 0
          and on (job) max by (job) (max_over_time(seawall_redis_replicas[1d])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The Redis primary {{ $labels.node }} has no working replica"

      - alert: SeawallRedisMemoryHigh
        expr: max by (job, node) (seawall_redis_used_bytes / (seawall_redis_max_bytes > 0)) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The Redis primary {{ $labels.node }} is at {{ $value | humanizePercentage }} of maxmemory"

      - alert: SeawallBacklogOld
        expr: max by (job) (seawall_backlog_oldest_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "MySQL is {{ $value | humanizeDuration }} behind"

      - alert: SeawallSetAside
        expr: max by (job) (seawall_set_aside) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} rows are set aside, because they keep failing to commit or cannot be read"

      - alert: SeawallOutboxFilling
        expr: max by (job) (seawall_outbox_operations / seawall_outbox_limit) > 0.5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The outboxes are {{ $value | humanizePercentage }} full"

      - alert: SeawallServingStale
        expr: >-
          sum by (job) (rate(seawall_reads_total{tier="stale"}[5m]))
          / sum by (job) (rate(seawall_reads_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of reads get a stale value"

      - alert: SeawallHotKeyShortOfReplicas
        expr: max by (job) (seawall_hot_keys_short_of_replicas) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} hot keys want more copies than there are Redis primaries"

      - alert: SeawallDriftRepaired
        expr: max by (job) (seawall_reconcile_repaired) > 0
        labels: { severity: warning }
        annotations:
          summary: "The last reconciliation mended {{ $value }} differences"

      # Three times the default of likes.reconcile_every.
      - alert: SeawallReconcilerOverdue
        expr: time() - max by (job) (seawall_reconcile_finished_seconds) > 3 * 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "No reconciliation has finished for {{ $value | humanizeDuration }}"
