package station

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The MES's paths.
const (
	Release  = "/release"
	Finished = "/finished"
)

// maxBookings bounds the MES's memory, for a demo that runs for days.
const maxBookings = 20_000

// Approves is the MES's verdict, which depends on the part alone: no to about one in five.
func Approves(part string) bool { return crc32.ChecksumIEEE([]byte(part))%5 != 0 }

// Counts is what an MES has seen on one path.
type Counts struct {
	Calls   int // that it took
	Effects int // those with an Idempotency-Key that was new
	Twice   int // effects on a part that had one before, under another key
}

// MES books a message unless it knows its Idempotency-Key, and answers {"approved":…}.
type MES struct {
	URL string // on loopback

	server *http.Server
	mu     sync.Mutex
	hook   func(part string, booked bool) (status int)
	counts map[string]Counts
	keys   map[subject][]string
	order  []subject
}

type subject struct{ path, part string }

// StartMES starts an MES on a free port.
func StartMES() (*MES, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &MES{URL: "http://" + listener.Addr().String(), counts: map[string]Counts{}, keys: map[subject][]string{}}
	m.SetHook(nil)
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+Release, m.serve)
	routes.HandleFunc("POST "+Finished, m.serve)
	m.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = m.server.Serve(listener) }() // it ends with Close
	return m, nil
}

// Close stops the MES.
func (m *MES) Close() { _ = m.server.Close() }

// SetHook has hook called twice for each message, before and after it is booked. The hook may
// block. A status other than 0 is sent in place of going on. Nil removes the hook.
func (m *MES) SetHook(hook func(part string, booked bool) (status int)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hook = hook; hook == nil {
		m.hook = func(string, bool) int { return 0 }
	}
}

// Counts returns the counts of Release or Finished.
func (m *MES) Counts(path string) Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counts[path]
}

// Keys returns the key of each effect that a part has had on a path.
func (m *MES) Keys(path, part string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.keys[subject{path, part}])
}

func (m *MES) serve(w http.ResponseWriter, r *http.Request) {
	var body struct{ Part string }
	key := r.Header.Get("Idempotency-Key")
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&body); err != nil || body.Part == "" || key == "" {
		http.Error(w, "a message needs a part and an Idempotency-Key", http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	status := hook(body.Part, false)
	if status == 0 {
		m.book(subject{r.URL.Path, body.Part}, key)
		status = hook(body.Part, true)
	}
	if status != 0 {
		http.Error(w, http.StatusText(status), status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"approved":%t}`, Approves(body.Part))
}

func (m *MES) book(s subject, key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts, known := m.counts[s.path], m.keys[s]
	counts.Calls++
	if !slices.Contains(known, key) {
		counts.Effects++
		counts.Twice += min(len(known), 1)
		m.keys[s] = append(known, key)
	}
	if m.counts[s.path] = counts; known == nil {
		m.order = append(m.order, s)
	}
	if len(m.order) > maxBookings {
		delete(m.keys, m.order[0])
		m.order = m.order[1:]
	}
}
