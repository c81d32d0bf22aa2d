//go:build interop

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/uabridge/uabridge/bridge/e2e/program"
	"github.com/uabridge/uabridge/internal/interop"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua"
)

const twinsYAML = `  - name: hall
    endpoint: %s
    security: none
    interval: 10ms
    machines:
      - &twin
        location: P1
        root: {path: P1}
        records:
          - name: done
            trigger: {path: Finished}
            confirm: {path: FinishedAck}
            fields: {part: {path: Part}, station: {value: $location}, torque: {path: Torque}}
            key: [part, station]
        requests:
          - name: release
            trigger: {path: Ask}
            confirm: {path: AskAck}
            fields: {part: {path: Part}, station: {value: $location}}
            key: [part, station]
            reply: {fields: {approved: {path: Approved}, part: {path: ReplyPart}, reason: {path: Blob}}, ready: {path: ReplyReady}}
      - {<<: *twin, location: P2, root: {path: P2}}
calls:
  - name: release
    from: umh.v1.**._request.release
    url: %[2]s/release
    headers: {X-Plant: cologne}
    body: {unit: {sn: $part}, station: $station}
    reply: {approved: result.release, reason: result.why}
  - name: done
    from: umh.v1.**._record.done
    url: %[2]s/done
    headers: {X-Plant: cologne}
    body: {unit: {sn: $part, torque: [$torque]}, station: $station}
`

// A nestedMES has its own JSON, and gives a known Idempotency-Key its first answer.
type nestedMES struct {
	t       *testing.T
	booked  func(effect string) // is called before the answer goes out
	mu      sync.Mutex
	answers map[string]string
	effects map[string]int
}

// releases gives the twins opposite answers for each part.
func releases(twin, part string) bool { return station.Approves(part) == (twin == "P1") }

func (m *nestedMES) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Unit    struct{ SN string }
		Station string
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return // the bridge was killed
	}
	if r.Header.Get("X-Plant") != "cologne" || !strings.HasPrefix(r.Header.Get("UNS-Topic"), "umh.v1."+body.Station+"._re") {
		m.t.Errorf("the MES got %+v with %v", body, r.Header)
	}
	twin := strings.TrimPrefix(body.Station, location+".")
	key, effect := r.URL.Path+r.Header.Get("Idempotency-Key"), fmt.Sprint(r.URL.Path, " ", twin, " ", body.Unit.SN)
	m.mu.Lock()
	if m.answers[key] == "" {
		m.effects[effect]++
		if m.answers[key] = `{"result":{"release":true}}`; !releases(twin, body.Unit.SN) {
			m.answers[key] = fmt.Sprintf(`{"result":{"release":false,"why":"not at %s"}}`, twin)
		}
	}
	answer := m.answers[key]
	m.mu.Unlock()
	m.booked(effect)
	fmt.Fprint(w, answer)
}

func (m *nestedMES) snapshot() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.effects)
}

// workTwin takes the parts through a twin whose counters wrap on the way, and whose PLC then restarts.
func workTwin(ctx context.Context, t *testing.T, plc exchangePLC, parts []string) {
	machine := station.Counting(plc)
	for i, part := range parts {
		if i == len(parts)-3 {
			if err := plc.Set("Station.Ask", 0); err != nil {
				t.Error(err)
			}
		}
		answer, err := machine.Work(ctx, part, 12.5)
		reason, _ := plc.Get("Station.Blob")
		if err != nil || answer.Approved != releases(plc.folder, part) || answer.Approved == (reason == "not at "+plc.folder) {
			t.Errorf("%s got %+v and %q for %s, %v", plc.folder, answer, reason, part, err)
			return
		}
	}
}

func TestTwinsWithCountersTakeEachPartThroughAnMESWithItsOwnJSONOnce(t *testing.T) {
	kafka := interop.StartKafka(t)
	kafka.CreateTopic("twins", 3)
	server := interop.StartServer(t, interop.NodeOPCUA, interop.ServerOptions{Paused: true, Twins: true})
	client, err := opcua.Connect(t.Context(), opcua.Options{Endpoint: server.Endpoint, Security: "none"})
	must(t, err)
	defer client.Close(t.Context())

	// The bridge is killed when the MES has booked each of these, and hasn't answered yet.
	kills := []string{"/release P1 02", "/release P2 06", "/done P1 08"}
	killed := map[string]chan struct{}{}
	for _, effect := range kills {
		killed[effect] = make(chan struct{})
	}
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	mes := &nestedMES{t: t, answers: map[string]string{}, effects: map[string]int{}, booked: func(effect string) {
		if killed[effect] != nil {
			select {
			case <-killed[effect]:
			case <-ctx.Done():
			}
		}
	}}
	web := httptest.NewServer(mes)
	var twins sync.WaitGroup
	defer func() { cancel(); twins.Wait(); web.Close() }()

	parts, want := []string{}, map[string]int{}
	for n := range 16 {
		part := fmt.Sprintf("%02d", n)
		parts = append(parts, part)
		for _, twin := range []string{"P1", "P2"} {
			if want["/release "+twin+" "+part] = 1; releases(twin, part) {
				want["/done "+twin+" "+part] = 1
			}
		}
	}
	plcs := []exchangePLC{{ctx, client, "P1"}, {ctx, client, "P2"}}
	for _, plc := range plcs {
		for _, counter := range station.Counters {
			must(t, plc.Set("Station."+counter, math.MaxUint16-2)) // the part 02 asks with the number 0
		}
	}
	bridge := program.New(t, siteConfig(kafka.Addr(), "twins", fmt.Sprintf(twinsYAML, server.Endpoint, web.URL)))
	bridge.Start()
	for _, plc := range plcs {
		twins.Go(func() { workTwin(ctx, t, plc, parts) })
	}
	for _, effect := range kills {
		wait.Until(t, effect, func() bool { return mes.snapshot()[effect] > 0 || t.Failed() })
		bridge.Kill()
		close(killed[effect])
		bridge.Start()
	}
	twins.Wait()
	wait.Until(t, "the last records", func() bool { return len(mes.snapshot()) >= len(want) || t.Failed() })
	if got := mes.snapshot(); !maps.Equal(got, want) {
		t.Errorf("the effects are\n%v\nand not\n%v", got, want)
	}
	for _, r := range kafka.Read("twins") {
		if strings.HasSuffix(r.Key, "._gap.message_lost") || strings.Contains(r.Key, "._outcome.") {
			t.Errorf("the UNS has %+v", r)
		}
	}
}
