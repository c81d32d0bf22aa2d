package space

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/sim"
)

func dictionaryOf(namespace, types string) []byte {
	return fmt.Appendf(nil, `<o:TypeDictionary xmlns:o="http://opcfoundation.org/BinarySchema/" xmlns:ua="http://opcfoundation.org/UA/"
		xmlns:far="urn:far" TargetNamespace=%q>%s</o:TypeDictionary>`, namespace, types)
}

const (
	pumpType = `<o:StructuredType Name="Pump"><o:Field Name="Limits" TypeName="ua:Range"/><o:Field Name="Run" TypeName="ua:Duration"/>
		<o:Field Name="Motor" TypeName="far:Motor"/></o:StructuredType>`
	motorType = `<o:StructuredType Name="Motor"><o:Field Name="On" TypeName="o:Boolean"/></o:StructuredType>`
	wrongPump = `<o:StructuredType Name="Pump"><o:Field Name="Wrong" TypeName="o:Byte" Length="25"/></o:StructuredType>`

	pumpLeaves = "Limits.Low=1 Limits.High=2 Run=3 Motor.On=true"
)

// dictionaryPlant has a Pump, whose type has no definition, and the dictionaries d0, d1, ….
func dictionaryPlant(t *testing.T, dictionaries ...[]byte) *plant {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "i=93", Parent: "i=86", Folder: true})
	p.define(sim.Type{ID: "PumpType", Name: "Pump", Undescribed: true})
	p.add(sim.Node{ID: "Pump", Value: sim.Structure{Type: "PumpType", Body: sim.Encode(1.0, 2.0, 3.0, true)}})
	for i, text := range dictionaries {
		p.add(sim.Node{ID: fmt.Sprint("d", i), Parent: "i=93", Value: text})
	}
	return p
}

func TestAStructureIsFoundInItsNamespacesDictionary(t *testing.T) {
	far := dictionaryOf("urn:far", motorType+wrongPump)
	expect(t, dictionaryPlant(t, []byte("<broken"), far, dictionaryOf(sim.Namespace, pumpType)).read("Pump"), pumpLeaves)
	for why, p := range map[string]*plant{
		"two strangers have its name": dictionaryPlant(t, far, dictionaryOf("urn:other", pumpType)),
		"a field's type is missing":   dictionaryPlant(t, dictionaryOf(sim.Namespace, pumpType)),
	} {
		if got := p.read("Pump"); !strings.HasPrefix(got, "opaque:") {
			t.Errorf("where %s: %s", why, got)
		}
	}
}

// inPieces gives the node d0 only by index ranges.
type inPieces struct {
	*plant
	text []byte
}

func (p inPieces) CallRaw(ctx context.Context, req ua.Request) ([]byte, error) {
	read, ok := req.(*ua.ReadRequest)
	if !ok || read.NodesToRead[0].NodeID.StringID() != "d0" {
		return p.plant.CallRaw(ctx, req)
	}
	var from, to int
	if _, err := fmt.Sscanf(read.NodesToRead[0].IndexRange, "%d:%d", &from, &to); err != nil {
		return nil, ua.StatusBadEncodingLimitsExceeded
	}
	return append(must(ua.NewFourByteNodeID(0, id.ReadResponse_Encoding_DefaultBinary).Encode()), must(ua.Encode(&ua.ReadResponse{
		ResponseHeader: &ua.ResponseHeader{ServiceDiagnostics: &ua.DiagnosticInfo{}, AdditionalHeader: ua.NewExtensionObject(nil)},
		Results:        []*ua.DataValue{{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(p.text[from:min(to+1, len(p.text))])}},
	}))...), nil
}

func TestADictionaryTooLargeForOneAnswerIsReadInPieces(t *testing.T) {
	p := dictionaryPlant(t, []byte{0}, dictionaryOf("urn:far", motorType))
	p.space = must(Load(t.Context(), inPieces{p, dictionaryOf(sim.Namespace, strings.Repeat(" ", 3*dictionaryPiece)+pumpType)}))
	expect(t, p.read("Pump"), pumpLeaves)
}

func TestAByteArrayThatIsSentAsAByteStringReadsLikeAnyArray(t *testing.T) {
	p := startPlant(t, sim.Options{}, sim.Node{ID: "A", Value: []int32{1}, DataType: "Byte"}, sim.Node{ID: "B", Value: []byte{1, 2, 255}})
	p.check(p.Set("A", []byte{1, 2, 255}))
	expect(t, p.read("A", "B"), `"[1,2,255]" "AQL/"`)
	if nodes := must(p.space.Describe(t.Context(), []nodeid.ID{named("A"), named("B")})); nodes[0].Shape == 0 || nodes[1].Shape != 0 {
		t.Errorf("%+v", nodes)
	}
}
