# A station that reports each part, asks the MES before it starts, and takes a setpoint.
location: acme.cologne.assembly
uns:
  brokers: [umh.example:9092]

sources:
  - name: station3
    endpoint: opc.tcp://station3.example:4840
    records:
      - name: tightened
        trigger: ns=3;s="Done"."Req" # a Boolean, or a counter
        confirm: ns=3;s="Done"."Ack"
        fields:
          serial: ns=3;s="Done"."Serial"
          attempt: ns=3;s="Done"."Attempt"
          station: {value: $location}
          torque: ns=3;s="Done"."Torque"
        key: [serial, attempt, station] # a reworked part is a new record
    requests:
      - name: release
        trigger: ns=3;s="Ask"."Req"
        confirm: ns=3;s="Ask"."Ack"
        fields:
          serial: ns=3;s="Ask"."Serial"
          attempt: ns=3;s="Ask"."Attempt"
          station: {value: $location}
        key: [serial, attempt, station]
        reply:
          fields:
            approved: ns=3;s="Answer"."Approved"
            serial: ns=3;s="Answer"."Serial"
            attempt: ns=3;s="Answer"."Attempt"
          ready: ns=3;s="Answer"."Ready"
    writes:
      - from: umh.v1.acme.cologne.assembly.station3._setpoint.torque
        node: ns=3;s="Recipe"."Torque"
        max_age: 2m
        min: 8
        max: 45

calls:
  - name: mes
    from: umh.v1.acme.cologne.assembly.*._request.release
    url: https://mes.example/release
    timeout: 5s
    token_file: mes.token
    headers: {X-Plant: cologne}
    body: {unit: {sn: $serial, attempt: $attempt}, station: $station}
    reply: {approved: result.release}
  - name: mes_results
    from: umh.v1.acme.cologne.assembly.*._record.tightened
    url: https://mes.example/results
    token_file: mes.token
