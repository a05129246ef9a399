# Prometheus alert rules for remote-gateway-bridge. monitoring.md explains them.
groups:
  - name: remote-gateway-bridge
    rules:
      - alert: BridgeNeedsAPerson
        expr: gateway_bridge_action{action="human"} == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} needs a person, and a restart will not help"
          cause: '{{ with printf "gateway_bridge_condition{instance=%q}" $labels.instance | query }}{{ . | first | label "cause" }}{{ end }}'
          next_step: Run `remote-gateway-bridge status` there.

      - alert: BridgeIsRetrying
        expr: gateway_bridge_action{action="wait"} == 1 and ignoring (action) gateway_bridge_alive == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot reach its gateway, and keeps retrying"

      - alert: BridgeIsStalled
        expr: gateway_bridge_action{action="restart"} == 1
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} makes no progress, and should be restarted"

      - alert: BridgeIsGone
        expr: up{job="remote-gateway-bridge"} == 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: BridgeLosesAnswers
        # `storage` is BridgeNeedsAPerson, and results that are set aside have the rule below.
        expr: gateway_bridge_condition_active{action="human", code!~"storage|results_set_aside|disk_low|limit_reached"} == 1
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} has the condition {{ $labels.code }}"
          next_step: Run `remote-gateway-bridge status` there.

      - alert: BridgeIsAtRisk
        expr: gateway_bridge_condition_active{code=~"disk_low|limit_reached|sends_failing|agent_overloaded"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has the condition {{ $labels.code }}"

      - alert: BridgeCannotNotify
        expr: increase(gateway_bridge_notify_failures_total[15m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot fetch a person: try `remote-gateway-bridge doctor --notify`"

      - alert: BridgeHasResultsSetAside
        expr: gateway_bridge_outbox_files > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has results that nobody received: see `remote-gateway-bridge outbox`"
