# Written by `uabridge demo`, which deletes this folder when it ends.
location: acme.cologne.press
data_dir: data

uns:
  brokers: [${broker}]

spool:
  max_size: 256MiB

http:
  listen: "${listen}"

sources:
  - name: line1
    endpoint: opc.tcp://${plant}
    security: none
    hold: 1m # the PLC grants 10 s: pull the cable for longer to see a gap, which is filled from its history
    tags:
      - folder: nsu=urn:plant;s=Line
    events:
      - node: nsu=urn:plant;s=oven
    writes:
      - from: umh.v1.acme.cologne.press.line1._setpoint.oven.temperature
        node: nsu=urn:plant;s=Setpoint
        max_age: 1m
${handshakes}
${calls}
