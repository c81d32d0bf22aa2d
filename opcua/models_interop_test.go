//go:build interop

package opcua

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/interop"
)

// openFolder connects, and returns what a folder brings, with each variable's present value.
func openFolder(t *testing.T, endpoint, folder string) (variables []Node, values [][]Value) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	client, err := Connect(t.Context(), Options{Endpoint: endpoint, Security: "none"})
	check(err)
	defer client.Close(context.Background())
	id, err := ParseNodeID(folder)
	check(err)
	root, err := client.Describe(t.Context(), []NodeID{id})
	check(err)
	nodes, err := client.Contents(t.Context(), root[0], WalkOptions{})
	check(err)
	var ids []NodeID
	for _, node := range nodes {
		if node.Variable {
			variables, ids = append(variables, node), append(ids, node.ID)
		}
	}
	values, err = client.Read(t.Context(), ids)
	check(err)
	return variables, values
}

func TestAFolderOfCompanionModelsBringsEveryVariableButMetadata(t *testing.T) {
	t.Parallel()
	endpoint, browsed := interop.StartCompanions(t)
	variables, values := openFolder(t, endpoint, interop.Node("Plant"))
	brought, paths, secondary := map[string]bool{}, map[string]bool{}, 0
	for i, node := range variables {
		brought[node.ID.String()], paths[strings.Join(node.Path, "/")] = true, true
		if node.Secondary {
			secondary++
		}
		for _, v := range values[i] {
			if v.Opaque || v.Kind == Undecodable {
				t.Errorf("%q isn't decoded: %s%x", node.Path, v.JSON, v.Raw)
			}
			if v.Field != nil {
				brought[node.ID.String()+"."+v.Field[0]] = true
			}
		}
	}
	metadata := []string{
		"EURange", "EUNumberRange", "InstrumentRange", "InstrumentNumberRange", "EngineeringUnits", "Definition", "ValuePrecision",
		"EnumStrings", "EnumValues", "ValueAsText", "NodeVersion",
	}
	described := 0
	for _, v := range browsed {
		asField := slices.ContainsFunc(v.Parents, func(parent string) bool { return brought[parent+"."+v.Name] })
		if slices.Contains(metadata, v.Name) {
			described++
		}
		if arrives := brought[v.Node] || asField; arrives == slices.Contains(metadata, v.Name) {
			t.Errorf("%s (%s) arrives: %t", v.Name, v.Node, arrives)
		}
	}
	for _, path := range []string{"Lathe/Production/ActiveProgram/Name", "Lathe/Monitoring/MachineTool/OperationMode",
		"Lathe/Monitoring/Stacklight/StacklightMode", "Nameplate/SerialNumber", "Gate/DeviceStatus"} {
		if !paths[path] {
			t.Errorf("%s is missing", path)
		}
	}
	t.Logf("a browse finds %d variables, %d of them metadata; the folder brings %d, %d of them secondary", len(browsed), described, len(variables), secondary)
}

func TestTheValuesOfAnOlderPLCArrive(t *testing.T) {
	t.Parallel()
	endpoint := interop.StartLegacy(t)
	for folder, want := range map[string]string{
		"Dictionary":  `Mixer.Recipe="rye" Mixer.Drive.Rpm=900 Mixer.Drive.Warm=true Mixer.Doses="[0.5,2]"`,
		"Undescribed": `Open.Inner=4 Sealed="AP8Q"`,
		"Misfit":      `Batch=Undecodable`,
		"Unreadable":  `Heaters=Null Heaters.0=180 Motor.Rpm=700`,
		"Silo":        `Grain="wheat" Weight=12.5 Weight.Tare=2`,
		"Silo.Weight": `=12.5 Tare=2`,
		"Odd":         `Forced=4 Mask="[1,2,255]"`,
	} {
		var shown []string
		variables, values := openFolder(t, endpoint, interop.Node(folder))
		for i, node := range variables {
			for _, v := range values[i] {
				if v.JSON == nil {
					v.JSON = []byte(v.Kind.String())
				}
				if !node.Replaced && v.Status.Good() {
					shown = append(shown, strings.Join(slices.Concat(node.Path, v.Field), ".")+"="+string(v.JSON))
				}
			}
		}
		if got := strings.Join(shown, " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", folder, got, want)
		}
	}
	variables, _ := openFolder(t, endpoint, "i=84")
	if at := slices.IndexFunc(variables, func(n Node) bool { return n.Path[0] != "Objects" }); at >= 0 || len(variables) == 0 {
		t.Errorf("the root folder brings %d variables, and number %d isn't below Objects", len(variables), at)
	}
}
