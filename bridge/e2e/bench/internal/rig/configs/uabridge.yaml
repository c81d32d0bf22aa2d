location: {{.Location}}
data_dir: data
http: {listen: "{{.HTTP}}"}
{{- if not .NoKafka}}
uns:
  brokers: {{json .Brokers}}
  topic: {{.Topic}}
{{- end}}
mqtt:
{{- range $i := .MQTT}}
  - {name: mqtt{{$i}}, broker: "mqtt://{{$.Mosquitto}}"}
{{- end}}
sparkplug:
{{- range $i := .Sparkplug}}
  - {name: sparkplug{{$i}}, broker: "mqtt://{{$.Mosquitto}}", group: bench, node: node{{$i}}}
{{- end}}
sources:
{{- range $i, $endpoint := .Endpoints}}
  - name: {{source $i}}
    endpoint: {{$endpoint}}
    interval: {{$.Interval}}
    {{- if $.Delay}}
    delay: {{$.Delay}}
    {{- end}}
    {{- if $.Encrypted}}
    fingerprint: "{{$.Fingerprint}}"
    {{- else}}
    security: none
    {{- end}}
    {{- if $.Machines}}
    names: readable
    machines:
    {{- range $m := $.Machines}}
      - {location: {{source $m}}, root: "ns=2;s=Line.{{source $m}}", tag_files: tags.csv}
    {{- end}}
    {{- else if $.Listed}}
    tag_files: tags.csv
    {{- else}}
    tags:
      - folder: ns=2;s=Line
    {{- end}}
{{- end}}
{{.Station}}
