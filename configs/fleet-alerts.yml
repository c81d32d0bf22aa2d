# Prometheus alert rules for `uabridge fleet --listen`. They expect the scrape job to be called uabridge-fleet.
groups:
  - name: uabridge-fleet
    rules:
      - alert: UabridgeFleetUnwatched
        expr: up{job="uabridge-fleet"} == 0 or uabridge_fleet_up == 0 or uabridge_fleet_sources == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reads no heartbeats, so no other alert of the fleet is current"
          description: "Check that it and the broker run. Its log has the cause."

      - alert: UabridgeFleetSilent
        expr: uabridge_fleet_alive == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.location }} sends no heartbeats"
          description: "Its box or its uplink is down. If it is only the uplink, the box is still collecting."

      - alert: UabridgeFleetServerAway
        expr: uabridge_fleet_connected == 0 and uabridge_fleet_alive == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The bridge of {{ $labels.location }} can't reach its server"
          description: "For the cause, run: uabridge fleet {{ $labels.location }}"

      - alert: UabridgeFleetProblem
        expr: uabridge_fleet_level == 2 and uabridge_fleet_alive == 1 and uabridge_fleet_connected == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The bridge of {{ $labels.location }} has lost values, or may"
          description: "For the cause, run: uabridge fleet {{ $labels.location }}"

      - alert: UabridgeFleetWarning
        expr: uabridge_fleet_level == 1 and uabridge_fleet_alive == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bridge of {{ $labels.location }} needs someone"
          description: "For the cause, run: uabridge fleet {{ $labels.location }}"

      # It compares the span with itself, since a PLC's clock may be far from ours.
      - alert: UabridgeFleetStuck
        expr: >-
          changes(uabridge_fleet_complete_until_timestamp_seconds[15m]) == 0
          and uabridge_fleet_alive == 1 and uabridge_fleet_connected == 1 and on (instance) uabridge_fleet_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The complete span of {{ $labels.location }} has stopped growing"
          description: "Its box is alive, but no newer values are proven. On the box, run: uabridge status"
