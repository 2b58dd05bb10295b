# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]

tests:
  - name: lag is summed over partitions and not over hosts, and must last
    interval: 1m
    input_series:
      - { series: 'onceward_lag{pipeline="trade-order-state", partition="0", instance="a"}', values: 600x6 0x3 }
      - { series: 'onceward_lag{pipeline="trade-order-state", partition="1", instance="a"}', values: 600x9 }
      - { series: 'onceward_lag{pipeline="risk-feature-builder", partition="0", instance="a"}', values: 4000x9 }
      - { series: 'onceward_lag{pipeline="risk-feature-builder", partition="0", instance="b"}', values: 4000x9 }
    alert_rule_test:
      - { eval_time: 4m, alertname: OncewardLag, exp_alerts: [] }
      - eval_time: 6m
        alertname: OncewardLag
        exp_alerts:
          - exp_labels: { severity: page, pipeline: trade-order-state }
            exp_annotations:
              summary: trade-order-state is 1200 messages behind
              next: onceward status trade-order-state
      - { eval_time: 8m, alertname: OncewardLag, exp_alerts: [] }

  - name: each condition is one alert, however many hosts report it
    interval: 1m
    input_series:
      - { series: 'onceward_build_info{instance="a"}', values: 1x9 }
      - { series: 'onceward_oldest_unfinished_seconds{pipeline="trade-order-state", instance="a"}', values: 45x9 }
      - { series: 'onceward_oldest_unfinished_seconds{pipeline="trade-order-state", instance="b"}', values: 45x9 }
      - { series: 'onceward_oldest_unfinished_seconds{pipeline="risk-feature-builder"}', values: 45x9 }
      - { series: 'onceward_breaker_state{pipeline="p", instance="a"}', values: 1x9 }
      - { series: 'onceward_breaker_state{pipeline="p", instance="b"}', values: 2x9 }
      - { series: 'onceward_breaker_state{pipeline="recovering"}', values: 3x9 }
      - { series: 'onceward_stopped_partitions{pipeline="p"}', values: 2x9 }
      - { series: 'onceward_stopped_partitions{pipeline="well"}', values: 0x9 }
      - { series: 'onceward_alarm{pipeline="p", code="auto-rollback"}', values: 1x9 }
      - { series: 'onceward_alarm{pipeline="p", code="outbox-stuck"}', values: 1x9 }
      - { series: 'onceward_hindered{pipeline="p", cause="store-unreachable"}', values: 1x9 }
      - { series: 'onceward_hindered{pipeline="resting", cause="paused"}', values: 1x9 }
      - { series: 'onceward_dead_letters_by_code{pipeline="p", code="overdraft"}', values: 3x9 }
      - { series: 'onceward_alerts_undelivered{pipeline="p"}', values: 1x9 }
    promql_expr_test:
      - expr: sum by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="OncewardOldestUnfinished", pipeline="trade-order-state"}', value: 1 }
          - { labels: '{alertname="OncewardBreakerOpen", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardPartitionStopped", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardAutoRollback", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardStalled", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardDeadLetters", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardAlarm", pipeline="p"}', value: 1 }
          - { labels: '{alertname="OncewardWebhookFailing", pipeline="p"}', value: 1 }
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="OncewardAbsent"}', value: 1 }
