# The webhook's alerts, with the thresholds of ../onceward.toml, and those that only Prometheus can raise.
# Every host reports what is in the store, so each rule takes the greatest and not the sum.
groups:
  - name: onceward
    rules:
      - record: pipeline:onceward_lag:sum
        expr: sum by (pipeline) (max by (pipeline, topic, partition) (onceward_lag))

      - alert: OncewardLag
        expr: >-
          pipeline:onceward_lag:sum{pipeline="trade-order-state"} > 1000
          or pipeline:onceward_lag:sum{pipeline="risk-feature-builder"} > 5000
          or pipeline:onceward_lag:sum > 10000
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value }} messages behind"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardOldestUnfinished
        expr: >-
          max by (pipeline) (
            onceward_oldest_unfinished_seconds{pipeline="trade-order-state"} > 30
            or onceward_oldest_unfinished_seconds{pipeline="risk-feature-builder"} > 60
            or onceward_oldest_unfinished_seconds > 300
          )
        labels: { severity: page }
        annotations:
          summary: "An event of {{ $labels.pipeline }} has been unfinished for {{ $value | humanizeDuration }}"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardBreakerOpen
        expr: count by (pipeline) (onceward_breaker_state == 1 or onceward_breaker_state == 2)
        labels: { severity: page }
        annotations:
          summary: "Most keys of {{ $labels.pipeline }} were failing, so its breaker opened"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardPartitionStopped
        expr: max by (pipeline) (onceward_stopped_partitions) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.pipeline }} has partitions that wait for a seek"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardAutoRollback
        expr: max by (pipeline) (onceward_alarm{code="auto-rollback"})
        labels: { severity: page }
        annotations:
          summary: "A new plugin of {{ $labels.pipeline }} failed, and was rolled back"
          next: "onceward operations {{ $labels.pipeline }}"

      - alert: OncewardStalled
        expr: >-
          max by (pipeline) (onceward_hindered{
            cause=~"broker-unreachable|contended|group-in-use|group-trouble|joining|outage|restarting|store-.+"
          })
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.pipeline }} is not moving on a host"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardDeadLetters
        expr: max by (pipeline, code) (onceward_dead_letters_by_code)
        for: 1m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value }} dead letters with the code {{ $labels.code }}"
          next: "onceward dlq list {{ $labels.pipeline }}"

      - alert: OncewardAlarm
        expr: >-
          max by (pipeline, code) (onceward_alarm{code=~"archive-.+|outbox-refused|outbox-stuck|store-restored|unfit-plugin"})
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.pipeline }} has the alarm {{ $labels.code }}"
          next: "onceward status {{ $labels.pipeline }}"

      - alert: OncewardWebhookFailing
        expr: max by (pipeline) (onceward_alerts_undelivered) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "The webhook is not taking the alerts of {{ $labels.pipeline }}"
          next: onceward doctor

      - alert: OncewardAbsent
        expr: absent(onceward_build_info)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No Onceward host is being scraped
          next: onceward doctor
