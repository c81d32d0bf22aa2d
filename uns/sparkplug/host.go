package sparkplug

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/mqtt"
)

// How far back the node goes, from when it last heard the broker.
const (
	// afterReconnect covers a rebirth request that the cut swallowed. Tahu asks 5 s after a skipped number.
	afterReconnect = 15 * time.Second
	// afterRebirth also covers how far a slow host may be behind.
	afterRebirth = time.Minute
	// afterHostLoss covers the one and a half keep-alives until a broker notices a dead host, for up to 80 s.
	afterHostLoss = 2 * time.Minute
)

// Values a second for what has waited. Each rebirth request halves the pace, and each calmTime without one doubles it.
const (
	fastestPace = 128_000
	slowestPace = 1_000
	calmTime    = 5 * time.Minute
)

// maxRefusals is how many writes may wait to be refused. Those past it are only logged.
const maxRefusals = 100

// hosts is what the host applications have said, and what they may have missed. The connection's
// reading goroutine writes to it, so it is never locked during I/O.
type hosts struct {
	primary string        // its STATE topic; "" if there is none
	to      string        // the broker, group and node
	wake    chan struct{} // there is news

	mu sync.Mutex
	stored
	resumed  bool
	pending  *uns.Resend
	askedFor int64 // OwedMS when pending was made

	online    bool
	stateSeen bool      // on this connection
	onlineMS  int64     // the timestamp of the last online STATE
	ignoredAt time.Time // when an older online STATE first came
	news      news
	// Our own NBIRTH and a DBIRTH have come back.
	birthSeen, deviceBirthSeen bool
	pace                       int
	pacedAt                    time.Time
}

// stored is the Destination's State.
type stored struct {
	To        string `json:"to"`
	NextBDSeq uint8  `json:"next_bd_seq"`
	HeardMS   int64  `json:"heard_ms"` // when the broker last answered a node that was born
	OwedMS    int64  `json:"owed_ms"`  // what was confirmed from then on has to go again; 0 for nothing
}

// news is what the next round has to act on.
type news struct {
	rebirth, hostLeft bool
	writes            []write
}

// A write is a command that will be refused.
type write struct {
	device string // "" for the node
	command
}

func (s stored) encode() []byte {
	state, _ := json.Marshal(s) // numbers and strings can't fail
	return state
}

// doubt needs mu.
func (h *hosts) doubt(reach time.Duration) {
	if since := h.HeardMS - reach.Milliseconds(); h.HeardMS != 0 && (h.OwedMS == 0 || since < h.OwedMS) {
		h.OwedMS = since
	}
}

func (h *hosts) resume(state []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending = nil
	switch {
	case h.resumed || json.Unmarshal(state, &h.stored) != nil:
	case h.To != h.to:
		h.stored = stored{To: h.to, NextBDSeq: h.NextBDSeq}
		h.pending = &uns.Resend{New: true, State: h.encode(), Reason: "the Sparkplug broker, group or node is another one now"}
	default:
		h.doubt(afterHostLoss) // nobody has watched the host meanwhile
	}
	h.To, h.resumed = h.to, true
}

func (h *hosts) state() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.stored
	if h.pending != nil && h.askedFor != 0 && (s.OwedMS == 0 || h.askedFor < s.OwedMS) {
		s.OwedMS = h.askedFor
	}
	return s.encode()
}

// resend returns the *uns.Resend that is due, or nil. Without a primary host the promise ends at
// the broker, so what the spool no longer has is then no gap.
func (h *hosts) resend() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending == nil && h.OwedMS != 0 {
		h.askedFor, h.OwedMS = h.OwedMS, 0
		h.pending = &uns.Resend{
			Lost: h.primary != "", Doubted: true, SinceMS: h.askedFor, State: h.encode(),
			Reason: "a Sparkplug host may have missed the last values",
		}
	}
	if h.pending == nil {
		return nil
	}
	return h.pending
}

// connecting returns the bdSeq of a new connection.
func (h *hosts) connecting() uint8 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.online, h.stateSeen, h.ignoredAt, h.news.hostLeft = false, false, time.Time{}, false
	h.NextBDSeq++
	return h.NextBDSeq - 1
}

func (h *hosts) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *hosts) receive(p *packets.Publish, log func(problem string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch levels := strings.Split(p.Topic, "/"); {
	case p.Topic == h.primary:
		h.receiveState(p.Payload, log)
	case len(levels) < 4 || p.Retain: // a retained command is an old one
		return
	case levels[2] == "NBIRTH":
		h.birthSeen = true
	case levels[2] == "DBIRTH":
		h.deviceBirthSeen = true
	default:
		commands, err := decodeCommands(p.Payload)
		if err != nil {
			log(fmt.Sprintf("a command on %q is refused: %v", p.Topic, err))
		}
		for _, c := range commands {
			h.receiveCommand(write{strings.Join(levels[4:], "/"), c}, log)
		}
	}
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *hosts) receiveCommand(w write, log func(string)) {
	switch {
	case w.device != "" || w.name != metricRebirth:
		if len(h.news.writes) == maxRefusals {
			log("more writes are refused than can be answered")
		} else if !slices.Contains(h.news.writes, w) {
			h.news.writes = append(h.news.writes, w)
		}
	case w.set && !h.news.rebirth:
		h.news.rebirth = true
		h.pace, h.pacedAt = max(h.currentPace()/2, slowestPace), time.Now()
		h.doubt(afterRebirth)
	}
}

// currentPace needs mu.
func (h *hosts) currentPace() int {
	return min(h.pace<<min(time.Since(h.pacedAt)/calmTime, 8), fastestPace)
}

// stateTopic is where a host application says whether it is online.
func stateTopic(host string) string { return "spBv1.0/STATE/" + host }

type hostState struct {
	Online    *bool
	Timestamp int64
}

// HostOnline returns what the broker retains of a host application's STATE.
func HostOnline(ctx context.Context, o mqtt.Options, host string) (online, known bool, err error) {
	err = mqtt.Retained(ctx, o, []string{stateTopic(host)}, func(m uns.Message) error {
		var state hostState
		known = json.Unmarshal(m.Payload, &state) == nil && state.Online != nil
		online = known && *state.Online
		return nil
	})
	return online, known, err
}

// receiveState passes over a STATE that is older than the last online one, as the specification
// asks. The first on a connection is the retained one, and always counts.
func (h *hosts) receiveState(payload []byte, log func(string)) {
	var state hostState
	if json.Unmarshal(payload, &state) != nil || state.Online == nil {
		log(`the primary host's STATE isn't that of Sparkplug 3.0, {"online":…,"timestamp":…}`)
		return
	}
	switch {
	case h.stateSeen && state.Timestamp < h.onlineMS:
		if *state.Online && h.ignoredAt.IsZero() {
			h.ignoredAt = time.Now()
		}
	case !*state.Online:
		h.news.hostLeft, h.online = h.news.hostLeft || h.online, false
		h.doubt(afterHostLoss)
	default:
		if state.Timestamp != h.onlineMS { // it has a new session, and knows no birth
			h.news.rebirth = true
			h.doubt(afterHostLoss)
		}
		h.online, h.onlineMS, h.ignoredAt = true, state.Timestamp, time.Time{}
	}
	h.stateSeen = true
}
