package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/internal/backfill"
	"github.com/uabridge/uabridge/bridge/internal/meter"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

// The keys of the spool's state, each followed by the source's name and a slash. They are part of the
// data folder's format.
const (
	serverPrefix = "source/" // then a key of the connection's
	recordPrefix = "ingest/"
	timesPrefix  = "times/" // then a topic
)

// Settings are the part of a source's configuration that ingest needs.
type Settings struct {
	Site       string   // the bridge's location
	Locations  []string // the source's own, and its machines'
	ServerTime bool
	Backfill   time.Duration
}

// Ingest is one source's way into the spool. It is the source's opcua.Store, whose methods one
// goroutine calls. The others are safe for concurrent use.
type Ingest struct {
	name       string
	spool      *spool.Spool
	work       *backfill.Work
	wake       func() // when a signal has changed
	log        zerolog.Logger
	started    time.Time
	topicLimit int64
	values     meter.Meter
	commit     commit
	shaped     shape.Buffer // holds the commit's shaped values
	loading    sync.Mutex
	loaded     atomic.Bool // what mu guards matches the spool

	mu       sync.Mutex
	settings Settings
	record   record
	span     span
	plan     *backfill.Plan
	times    map[string][]byte // the stored times of the topics that aren't in use yet
	tags     map[string]*tag
	wanted   []*tag // by name
	held     map[string]string
	present  map[string]bool // by location, for each machine that has been looked for
	shapers  tags.Shapers
	status   status.Source // its counts and times
	jumped   time.Time     // when the server's clock last went back

	locationsStored bool // the heartbeats have the record's
}

// record is what ingest remembers of a source. Its JSON is part of the data folder's format.
type record struct {
	Lags      *lags            `json:"lags"`     // of the changing tags; nil until one has changed
	OnTime    bool             `json:"on_time"`  // a tag has shown a lag of 0, which isn't stored for the tag
	FromMS    int64            `json:"from_ms"`  // where the present span starts
	FromLag   int64            `json:"from_lag"` // the least lag then
	Earlier   []spool.Span     `json:"earlier,omitempty"`
	Locations []string         `json:"locations"`        // that are watched
	Gained    map[string]int64 `json:"gained,omitempty"` // since when, if no clock was set since
	Left      map[string]int64 `json:"left,omitempty"`   // how far each former location is complete

	Unlisted      map[string]int64 `json:"unlisted,omitempty"`       // since when, by key, until it is called removed or is back
	Events        []string         `json:"events,omitempty"`         // that are watched, by location and name
	RemovedEvents map[string]int64 `json:"removed_events,omitempty"` // since when, by the same
}

// commit is an update on its way into the spool.
type commit struct {
	spool.Commit
	counts        counts
	uptime        time.Duration
	recordChanged bool
	signal        bool
	frozen        map[int64]bool // source timestamps under which a first value changes in this update
	overLimit     bool           // the source gets no new topics
	dropped       map[*tag]*spool.Gap

	samples []opcua.Sample
	// These are made from samples when a leaf needs a readable name.
	leafPaths map[*opcua.Item][][]string
	leafNames map[*opcua.Item]map[string]string
}

// New returns the ingest of the source with that name.
func New(name string, sp *spool.Spool, settings Settings, wake func(), log zerolog.Logger) *Ingest {
	return &Ingest{
		name: name, spool: sp, work: backfill.New(name, settings.Site, sp, log), settings: settings, wake: wake, log: log,
		started: time.Now(), topicLimit: topicLimit, shapers: tags.Shapers{},
	}
}

// Backfill returns the work that the source's gaps leave.
func (in *Ingest) Backfill() *backfill.Work { return in.work }

// Configure changes the settings, apart from Site.
func (in *Ingest) Configure(settings Settings) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.settings = settings
}

// Keep stores an update, and only then lets the server forget it.
func (in *Ingest) Keep(ctx context.Context, update *opcua.Update) error {
	if err := in.load(ctx); err != nil {
		return err
	}
	former, err := in.formerLocations(update)
	if err != nil {
		return err
	}
	c, err := in.prepare(update, former)
	if err == nil && (update.Empty() || update.Optional) && c.empty() {
		in.spool.Advance(in.name, c.Cursor.Complete)
	} else if err == nil {
		_, err = in.spool.Append(ctx, c.Commit)
	}
	if err == nil {
		err = in.storeLocations(ctx)
	}
	in.finish(c, err)
	if err != nil {
		return fmt.Errorf("store a notification: %w", err)
	}
	if c.signal {
		in.wake()
	}
	return nil
}

func (in *Ingest) prepare(update *opcua.Update, former map[string]departure) (*commit, error) {
	c := &in.commit
	clear(c.Entries)
	*c = commit{Commit: spool.Commit{Entries: c.Entries[:0], Unreadable: update.Unreadable}, uptime: time.Since(in.started), samples: update.Samples}
	in.shaped.Reset()
	for key, value := range update.State {
		c.set(serverPrefix+in.name+"/"+key, value)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	c.overLimit, c.frozen = in.overTopicLimit(), in.frozenAtFirst(update.Samples)
	in.plan.Begin(update.Verdict, in.settings.Backfill)
	for i := range update.Samples {
		in.addSample(c, &update.Samples[i])
	}
	for i := range update.Events {
		in.addEvent(c, &update.Events[i])
	}
	in.addDropped(c)
	for _, gap := range update.Verdict.Gaps {
		in.addGap(c, gap)
	}
	in.noteLeft(c, update.Left, update.Verdict.NowMS)
	if update.Wants != nil {
		in.addRemoved(c, update.Wants, update.Verdict.NowMS)
	}
	if former != nil {
		in.gainLocations(c, update, former)
	}
	in.advance(c, update.Verdict)
	in.plan.Save(c.set)
	if update.Cursor != nil || in.span.claimed != (spool.Span{}) {
		c.Cursor = spool.Cursor{Name: in.name, Data: update.Cursor, Complete: in.span.claimed}
	}
	return c, in.saveRecord(c)
}

// finish counts a commit. After a failed one, nobody knows what the spool has.
func (in *Ingest) finish(c *commit, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err != nil {
		in.loaded.Store(false)
		return
	}
	in.count(c.counts)
	in.plan.Stored()
}

// load reads what the spool remembers of the source, unless that is known. It may wait for the disk, and
// so doesn't hold mu.
func (in *Ingest) load(ctx context.Context) error {
	if in.loaded.Load() {
		return nil
	}
	in.loading.Lock()
	defer in.loading.Unlock()
	if in.loaded.Load() {
		return nil
	}
	var stored record
	times := map[string][]byte{}
	_, err := in.spool.Append(ctx, spool.Commit{}) // waits for a commit that was given up on while under way
	if err == nil {
		err = in.spool.EachState(recordPrefix+in.name+"/", func(_ string, value []byte) error { return json.Unmarshal(value, &stored) })
	}
	if err == nil {
		err = in.spool.EachState(timesPrefix+in.name+"/", func(key string, value []byte) error {
			times[key] = value
			return nil
		})
	}
	var plan *backfill.Plan
	if err == nil {
		plan, err = in.work.Plan()
	}
	if err != nil {
		return fmt.Errorf("read what the spool knows of the source: %w", err)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.record, in.times, in.tags, in.plan = stored, times, map[string]*tag{}, plan
	in.span = span{claimed: in.spool.Complete(in.name), claims: 1}
	in.locationsStored = false
	in.loaded.Store(true)
	return nil
}

func (in *Ingest) saveRecord(c *commit) error {
	if !c.recordChanged {
		return nil
	}
	text, err := json.Marshal(in.record)
	c.set(recordPrefix+in.name+"/", text)
	return err
}

func (c *commit) set(key string, value []byte) {
	if c.State == nil {
		c.State = map[string][]byte{}
	}
	c.State[key] = value
}

func (c *commit) empty() bool { return len(c.Entries)+len(c.Gaps)+len(c.State) == 0 }

// Cursor returns the cursor of the last update that was kept.
func (in *Ingest) Cursor() []byte { return in.spool.Cursor(in.name) }

// Each visits the state that updates have kept.
func (in *Ingest) Each(prefix string, visit func(key string, value []byte) error) error {
	own := serverPrefix + in.name + "/"
	return in.spool.EachState(own+prefix, func(key string, value []byte) error {
		return visit(strings.TrimPrefix(key, own), value)
	})
}
