# For `promtool test rules`: one bridge in each kind of trouble, and one whose trouble passes.
rule_files:
  - ../docs/run/alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'gateway_bridge_alive{instance="revoked"}', values: 0+0x20 }
      - { series: 'gateway_bridge_action{instance="revoked",action="human"}', values: 1+0x20 }
      - { series: 'gateway_bridge_action{instance="revoked",action="wait"}', values: 0+0x20 }
      - { series: 'gateway_bridge_alive{instance="offline"}', values: 0+0x20 }
      - { series: 'gateway_bridge_action{instance="offline",action="human"}', values: 0+0x20 }
      - { series: 'gateway_bridge_action{instance="offline",action="wait"}', values: 1+0x20 }
      - { series: 'gateway_bridge_alive{instance="blip"}', values: 0+0x4 1+0x15 }
      - { series: 'gateway_bridge_action{instance="blip",action="wait"}', values: 1+0x4 0+0x15 }
      - { series: 'gateway_bridge_outbox_files{instance="blip"}', values: 0+0x20 }
      - { series: 'gateway_bridge_action{instance="stuck",action="restart"}', values: 1+0x20 }
      - { series: 'gateway_bridge_outbox_files{instance="refused"}', values: 2+0x20 }
      - { series: 'gateway_bridge_condition_active{instance="refused",code="results_set_aside",action="human"}', values: 1+0x20 }
      - { series: 'gateway_bridge_condition_active{instance="idle",code="task_overdue",action="human"}', values: 0+0x4 1+0x15 }
      - { series: 'gateway_bridge_condition_active{instance="blip",code="task_overdue",action="human"}', values: 0+0x20 }
      - { series: 'gateway_bridge_condition_active{instance="tight",code="disk_low",action="human"}', values: 1+0x20 }
      - { series: 'gateway_bridge_notify_failures_total{instance="mute"}', values: 0+0x4 1+1x15 }
      - { series: 'gateway_bridge_notify_failures_total{instance="blip"}', values: 0+0x9 1+0x10 }
      - { series: 'up{instance="dead",job="remote-gateway-bridge"}', values: 0+0x20 }
      - { series: 'up{instance="unrelated",job="other"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="BridgeNeedsAPerson",instance="revoked"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="BridgeNeedsAPerson",instance="revoked"}', value: 1 }
          - { labels: '{alertname="BridgeIsRetrying",instance="offline"}', value: 1 }
          - { labels: '{alertname="BridgeIsStalled",instance="stuck"}', value: 1 }
          - { labels: '{alertname="BridgeIsGone",instance="dead"}', value: 1 }
          - { labels: '{alertname="BridgeHasResultsSetAside",instance="refused"}', value: 1 }
          - { labels: '{alertname="BridgeLosesAnswers",instance="idle"}', value: 1 }
          - { labels: '{alertname="BridgeIsAtRisk",instance="tight"}', value: 1 }
          - { labels: '{alertname="BridgeCannotNotify",instance="mute"}', value: 1 }
