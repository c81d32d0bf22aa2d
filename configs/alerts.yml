# Prometheus alert rules for uabridge. They expect the scrape job to be called uabridge.
# "critical" means that values are being lost or soon will be; "warning" can wait for the morning.
groups:
  - name: uabridge
    rules:
      - alert: UabridgeDown
        expr: up{job="uabridge"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} doesn't answer"
          description: "If only the uplink is down, it is still collecting. On the box, run: uabridge status"

      - alert: UabridgeNotCollecting
        expr: uabridge_collecting == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.instance }} takes no values"
          description: "Check its disk. For the cause, run: uabridge status"

      - alert: UabridgeSourceDown
        expr: uabridge_source_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} isn't connected to {{ $labels.instance }}"
          description: "The server holds values only for a time. For the cause, run: uabridge status"

      # The time of the last gap also catches one from a restart, which a counter's rise would miss.
      - alert: UabridgeValuesLost
        expr: time() - uabridge_last_gap_timestamp_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} announced a gap in the last hour"
          description: "For its span and cause, run: uabridge status"

      - alert: UabridgeSpoolFillingUp
        expr: uabridge_spool_filling_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.instance }} is out of room, or soon will be"
          description: "Bring the broker back, free some disk, or raise spool.max_size."

      - alert: UabridgeBrokerUnsafe
        expr: uabridge_uns_unsafe == 1
        labels: {severity: critical}
        annotations:
          summary: "The broker of {{ $labels.instance }} can lose what it has confirmed"
          description: "For the setting and the command that fixes it, run: uabridge check"

      # This compares no clocks: the span is in the values' own time, which can be hours from ours.
      - alert: UabridgeNotComplete
        expr: >
          (uabridge_source_connected == 1 and on (instance) uabridge_delivering == 1)
          unless changes(uabridge_source_complete_until_timestamp_seconds[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The complete span of {{ $labels.source }} on {{ $labels.instance }} isn't growing"
          description: "Its newer values may be missing from the UNS. For the cause, run: uabridge status"

      - alert: UabridgeNotDelivering
        expr: uabridge_delivering == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing from {{ $labels.instance }} is reaching the UNS"
          description: "Values wait on disk. For the cause and the time left, run: uabridge status"

      # The rules without a destination cover uns, or the first destination where there is no uns.
      - alert: UabridgeDestinationDown
        expr: uabridge_destination_delivering == 0 and on (instance) uabridge_delivering == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing from {{ $labels.instance }} is reaching {{ $labels.destination }}"
          description: "Its values wait on disk. For the cause and the time left, run: uabridge status"

      - alert: UabridgeDestinationLostValues
        expr: increase(uabridge_destination_gaps_total{kind!="uns", cause=~"spool_full|rejected|broker_lost"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} lacks values from {{ $labels.instance }}: {{ $labels.cause }}"
          description: "A gap there says which. For more, run: uabridge status"

      - alert: UabridgeFallingBehind
        expr: >
          uabridge_spool_oldest_age_seconds > 300 and uabridge_delivering == 1
          and deriv(uabridge_spool_backlog_values[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.instance }} isn't shrinking"
          description: "The uplink or uns.max_rate is too small for the plant's rate."

      - alert: UabridgeMessagesRejected
        expr: uabridge_spool_rejected_messages > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker rejected {{ $value }} messages from {{ $labels.instance }}"
          description: "The log says why. Fix that, then run: uabridge spool retry"

      - alert: UabridgeConfigRefused
        expr: uabridge_config_refused == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a changed configuration"
          description: "It runs on the old one, and wouldn't start again. Run: uabridge check --offline"

      - alert: UabridgeFlowFailing
        expr: uabridge_flow_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} on {{ $labels.instance }} isn't working"
          description: "A machine may be waiting. For the cause, run: uabridge status"

      - alert: UabridgeRecordsNotPosted
        expr: uabridge_flow_set_aside_messages{result=~"refused|conflict"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The MES lacks {{ $value }} records of the call {{ $labels.name }} on {{ $labels.instance }} ({{ $labels.result }})"
          description: "For the parts and the reasons, run: uabridge status. Fix that, then run: uabridge spool retry"

      - alert: UabridgeMachineWaiting
        expr: uabridge_flow_pending_seconds{kind="request"} > 120
        labels: {severity: warning}
        annotations:
          summary: "The request {{ $labels.name }} on {{ $labels.instance }} has had no reply for two minutes"
          description: "For its key and the cause, run: uabridge status"

      - alert: UabridgeExchangeFailing
        expr: uabridge_exchange_failing == 1 and uabridge_delivering == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Replies, writes and calls on {{ $labels.instance }} are held up"
          description: "A machine may be waiting. For the cause, run: uabridge status"

      - alert: UabridgeClockSkew
        expr: abs(uabridge_source_clock_skew_seconds) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.source }} and {{ $labels.instance }} differ by over a minute"
          description: "Values carry the server's time. Give both the same NTP server."

      - alert: UabridgeCertificateExpiring
        expr: uabridge_source_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.source }} ends within 30 days"
          description: "Renew it on the server, then run: uabridge trust accept {{ $labels.source }}"
