package migrate

import (
	"testing"

	"github.com/uabridge/uabridge/bridge/naming"
)

const (
	serverA     = "[a opc.tcp://a     false]"
	byScripts   = "0 names made by scripts"
	mayBeFolder = "0 an entry may be a folder"
)

func TestEveryNodeIDGivesANameOfItsOwn(t *testing.T) {
	const ids = `["ns=2;i=7", "ns=3;i=7", "ns=2;s=Lane 1", "ns=2;s=Lane_1"]`
	expect(t, file(t, `{"EndpointUrl": "opc.tcp://a", "OpcNodes": `+ids+`}`), Options{}, serverA+`
ns=2;i=7|i7|100ms|0
ns=3;i=7|i7-91df13cd|100ms|0
ns=2;s=Lane 1|Lane_1--x20|100ms|0
ns=2;s=Lane_1|Lane_1|100ms|0`, rewritten, numbered)
	expect(t, file(t, "input: {opcua: {endpoint: 'opc.tcp://a', nodeIDs: "+ids+"}}"), Options{Names: naming.Readable}, serverA+`
ns=2;i=7|i7|1s|0|folder
ns=3;i=7|i7-91df13cd|1s|0|folder
ns=2;s=Lane 1|Lane_1|1s|0|folder
ns=2;s=Lane_1|Lane_1-4592c728|1s|0|folder`, byScripts, mayBeFolder, rewritten, numbered)
}

func TestTelegrafsVariablesStayVariables(t *testing.T) {
	for name, value := range map[string]string{"URL": "opc.tcp://b", "NS": "4", "LANE": "L1", "RATE": "2s", "PLC_SECRET": "set"} {
		t.Setenv(name, value)
	}
	expect(t, file(t, `[agent]
debug = ${VERBOSE:-"hunter2"}
[[inputs.opcua]]
endpoint = "$URL" # costs $5
interval = $RATE
auth_method = "UserName"
username = "u"
password = "$PLC_SECRET"
nodes = [{name = "$LANE.on", namespace = ${NS:-2}, identifier_type = "s", identifier = "$LANE.$$On"}]
[[inputs.opcua]]
endpoint = "opc.tcp://a"
auth_method = "UserName"
username = "u"
password = "$hunter2"
nodes = [{name = "b", id = "i=7"}]`), Options{}, `
[plc opc.tcp://b   u set false]
ns=4;s=L1.$On|L1.on|2s|0
[a opc.tcp://a   u typed false]
i=7|b|10s|0`, "0 a variable's default isn't copied", "0 not carried over: agent.debug", "0 to do: the password isn't copied")
}

func TestTelegrafsBrowseRulesBecomeFolders(t *testing.T) {
	expect(t, file(t, `[[inputs.opcua_listener]]
endpoint = "opc.tcp://a"
name = "hall"
[inputs.opcua_listener.browse]
root = "ns=2;s=Hall"
paths = [
  {pattern = "{Washer,Dryer}/**/Temp*", name = "heat", default_tags = {unit = "°C"}},
  {pattern = "Lid?"}, {pattern = "**"}, {pattern = ""},
]`), Options{}, serverA+`
ns=2;s=Hall|heat|100ms|0|folder Washer.**.Temp* Dryer.**.Temp*|°C
ns=2;s=Hall|hall|100ms|0|folder Lid*.**
ns=2;s=Hall|hall|100ms|0|folder`, `0 the pattern "Lid?" may bring more`, "0 left out: inputs.opcua_listener.browse.paths")
}

func TestTelegrafsNamesScalesAndUnitsAreCarriedOver(t *testing.T) {
	expect(t, file(t, `[[inputs.opcua_listener]]
name = "washer"
endpoint = "opc.tcp://a"
nodes = [
  {name = "level", id = "ns=2;i=1", tags = [["unit", "cm"]], monitoring_params.data_change_filter = {deadband_type = "Absolute", deadband_value = 100}},
  {name = "temp_in", id = "ns=2;i=2"}, {name = "stuck", id = "ns=2;i=3"},
]
[[inputs.opcua_listener]]
name = "dryer"
endpoint = "opc.tcp://a"
nodes = [{name = "level", id = "ns=2;i=4"}, {name = "temp_in", id = "ns=2;i=5"}]
[[processors.scale]]
order = 2
namepass = ["wash*"]
scaling = [
  {input_minimum = 0, input_maximum = 1000, output_minimum = 10, output_maximum = 80, fields = ["level"]},
  {offset = 273.15, fields = ["temp*"]}, {factor = 0, fields = ["stuck"]},
]
[[processors.scale]]
order = 1
scaling = [{factor = 0.1, fields = ["temp_{in,out}"]}]
[[processors.scale]]
tagpass = {hall = ["b"]}
scaling = [{factor = 2, fields = ["*"]}]`), Options{}, serverA+`
ns=2;i=1|washer.level|100ms|7|cm|[0 1000] [10 80]
ns=2;i=2|washer.temp_in|100ms|0|[0 1] [273.15 273.25]
ns=2;i=4|dryer.level|100ms|0
ns=2;i=5|dryer.temp_in|100ms|0|[0 1] [0 0.1]`, "0 to do: processors.scale with tagpass", "0 left out: stuck")
}

func TestABenthosConditionGivesItsScaleAndUnitOrANote(t *testing.T) {
	expect(t, file(t, `input: {opcua: {endpoint: "opc.tcp://a", nodeIDs: ["ns=2;s=Level", "ns=2;s=Bath"]}}
pipeline:
  processors:
    - tag_processor:
        conditions:
          - if: msg.meta.opcua_attr_nodeid === "ns=2;s=Level"
            then: 'msg.payload = parseFloat(msg.payload) / 10 - 5; msg.meta.unit = "cm"; return msg;'
          - if: msg.meta.opcua_attr_nodeid == 'ns=2;s=Bath.T'
            then: |
              msg.payload = msg.payload * 0.5; // halves
              msg.meta.tag_name = "heat";
          - if: msg.meta.opcua_attr_nodeid === "ns=2;s=Bath.Flow"
            then: msg.payload = Math.sqrt(msg.payload)
`), Options{}, serverA+`
ns=2;s=Level|Level|1s|0|cm|[0 10] [-5 -4]
ns=2;s=Bath|Bath|1s|0|folder
ns=2;s=Bath.T|heat|1s|0|[0 1] [0 0.5]`,
		"2 not carried over: pipeline", "8 this condition's scale and unit are on the tag heat", "12 to do: this condition's script", byScripts, mayBeFolder)
}
