package backfill

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/internal/backoff"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const (
	// The spool never evicts work, so it gets a share of the spool's size, up to maxWorkBytes.
	workShare, maxWorkBytes = 16, 32 << 20
	// stepTolerance is how far the server's clock may go back without having been set, in milliseconds.
	stepTolerance = 2000
	shownFor      = 24 * time.Hour // a loss of work stays a finding
	shownResults  = 20

	problemTooMuch = "too many gaps wait for the server's history, so further ones aren't filled: end their cause, or restore the connection to the broker"
)

// Work is one source's backfill. Its methods are safe for concurrent use.
type Work struct {
	source, site, prefix string
	spool                *spool.Spool
	log                  zerolog.Logger
	wake                 chan struct{}
	bytes, maxBytes      atomic.Int64 // of the stored work
	refusedMS            atomic.Int64 // when there was last no room for more

	// These belong to Run, and outlast a connection: a request may be what ends it.
	patience     patience
	failures     int // passes in a row
	lastFailure  error
	lastFailedAt string // the tag

	mu            sync.Mutex
	items         map[string]*opcua.Item // that have a history; nil until Want. It is replaced, never changed.
	nowMS, markMS int64                  // of the last verdict
	dueMS         int64                  // of the earliest work that waits for the mark; 0 if none does
	status        status.Backfill
	gaveUp        time.Time
}

// New returns the backfill of a source at a bridge's location.
func New(source, site string, sp *spool.Spool, log zerolog.Logger) *Work {
	return &Work{
		source: source, site: site, prefix: Prefix(source), spool: sp, log: log, wake: make(chan struct{}, 1),
		patience: patience{answer: 20 * time.Second, pauses: backoff.Backoff{Min: time.Second, Max: 2 * time.Minute}, tries: 15},
	}
}

// Want takes the source's tags. The work of any other is dropped.
func (w *Work) Want(items []opcua.Item) {
	wanted := map[string]*opcua.Item{}
	for _, item := range items {
		if tags.HasHistory(item.Label) {
			wanted[item.Key] = &item
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.items = wanted
	w.wakeIfDue()
}

func (w *Work) begin(nowMS int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if nowMS != 0 {
		w.nowMS = nowMS
	}
}

func (w *Work) stored(verdict opcua.Verdict, size int) {
	if size > 0 {
		w.bytes.Add(int64(size))
		w.await(verdict.NowMS)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if verdict.CompleteMS != 0 {
		w.markMS = verdict.CompleteMS
	}
	w.wakeIfDue()
}

// await asks for a pass once the mark has reached a time.
func (w *Work) await(atMS int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dueMS == 0 || atMS < w.dueMS {
		w.dueMS = atMS
	}
}

// wakeIfDue needs mu.
func (w *Work) wakeIfDue() {
	if w.dueMS != 0 && w.items != nil && w.passed(w.markMS, w.dueMS) {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// passed reports whether all gaps up to a time had been stored at a mark. A time in the future is from
// before a step of the clock. It needs mu.
func (w *Work) passed(markMS, atMS int64) bool {
	return markMS != 0 && (atMS <= markMS || atMS > w.nowMS+stepTolerance)
}

func (w *Work) measure() error {
	size := 0
	err := w.spool.EachState(w.prefix, func(key string, value []byte) error {
		size += len(key) + len(value)
		return nil
	})
	w.bytes.Store(int64(size))
	w.maxBytes.Store(min(w.spool.Stats().MaxBytes/workShare, maxWorkBytes))
	return err
}

func (w *Work) hasRoom() bool {
	if w.bytes.Load() < w.maxBytes.Load() {
		return true
	}
	if now := time.Now().UnixMilli(); now-w.refusedMS.Swap(now) > shownFor.Milliseconds() {
		w.log.Warn().Msg(problemTooMuch)
	}
	return false
}

func (w *Work) setState(state string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.State = state
}

func (w *Work) count(values int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.Values += int64(values)
}

// resultsWith returns the last results as they would be with further ones.
func (w *Work) resultsWith(further []status.Recovered) []status.Recovered {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := slices.Concat(w.status.Recovered, further)
	return all[max(len(all)-shownResults, 0):]
}

func (w *Work) setResults(results []status.Recovered) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.Recovered = results
}

// Describe fills in backfill's part of a source's status.
func (w *Work) Describe(st *status.Source) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.status
	b.Tags, b.Recovered = len(w.items), append([]status.Recovered{}, b.Recovered...)
	if time.Since(w.gaveUp) > shownFor {
		b.Problem = ""
	}
	if time.Since(time.UnixMilli(w.refusedMS.Load())) < shownFor {
		b.Problem = problemTooMuch
	}
	if st.Backfill = b; b.Problem != "" {
		st.Warnings = append(st.Warnings, b.Problem)
	}
}
