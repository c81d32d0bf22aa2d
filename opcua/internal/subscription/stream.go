package subscription

import (
	"context"
	"errors"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/session"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

const (
	// window is how many Publish requests are out, and so how many notifications can be
	// unacknowledged. A server need keep only twice as many, and a slow disk should make the server
	// queue, not us.
	window = 3
	// tick is the step in which silence is counted, and the keep-alive period that we ask for.
	tick = time.Second
	// cursorEvery is how often a subscription with nothing to say stores its mark, which is where a gap
	// after a crash would start.
	cursorEvery = 10 * time.Minute
)

// Options tune a Stream.
type Options struct {
	Hold     time.Duration // how long the server is asked to keep values for us
	Delay    time.Duration // how long values may gather on the server
	Patience int           // added seconds of silence to bear, for a slow link
	Followed bool          // an earlier Stream has found the stored items to be the server's
	Report   func(Report)  // called from Run whenever the report changes
	Stale    func()        // called from Run once resumed, and when a node or subscription is gone: Want must follow
	// Renews reports whether a changed label calls for the current value again, which only a new item brings.
	Renews func(before, after string) bool
	Log    zerolog.Logger
}

// Stream is the subscriptions of one connection.
type Stream struct {
	options Options
	session *session.Session
	space   *space.Space
	store   Store
	wanted  chan []Item

	state    state
	ledger   *ledger.Ledger
	rows     map[uint32]*row // by handle
	current  map[string]*row // by key: the newest row
	plan     plan
	polls    polls
	checks   checks
	leaving  []*row // rows to delete from the server, each once its retire is reached
	awaited  []awaited
	readings clockReadings
	perCall  int // items that the server takes in one call

	cannotSeparate bool // the server has refused a subscription for prompt items or for values

	update      Update
	cursorSaved time.Time
	keepFailed  bool // the store then starts again from its disk, and takes nothing more from this stream
	gatherFrom  time.Time
	completeMS  int64             // of the last verdict that the store was given
	decoders    []*reader.Decoder // one a notification of the update, as each reuses its buffers
	decoded     int               // how many of them the update uses
	messages    int               // counts notifications taken
	acks        []*ua.SubscriptionAcknowledgement
	pending     []*ua.SubscriptionAcknowledgement // move to acks only when the update is durable
	replies     chan session.Reply
	files       []*session.File // that the update points into
	posted      []int64         // when each unanswered Publish request was sent; servers answer the oldest first
	window      int

	report        Report
	reportedFills int64
}

// New reads a source's stored subscriptions, to go on with them on a session.
func New(sess *session.Session, sp *space.Space, store Store, options Options) (*Stream, error) {
	s := &Stream{
		options: options, session: sess, space: sp, store: store, wanted: make(chan []Item, 1),
		rows: map[uint32]*row{}, current: map[string]*row{}, perCall: maxPerCall,
		replies: make(chan session.Reply, window), window: window, cursorSaved: time.Now(),
		checks: checks{results: make(chan []checked, 1)},
	}
	if limit := sp.Server().Limits.MaxMonitoredItemsPerCall; limit > 0 {
		s.perCall = min(limit, maxPerCall)
	}
	return s, s.load(ledger.Moment{Server: time.Now().Add(sp.Server().Skew).UnixMilli(), Ours: steadyMS(), Run: processRun})
}

// Items returns the stored items. It may be called only before Run.
func (s *Stream) Items() []Item {
	items := make([]Item, 0, len(s.current))
	for key, r := range s.current {
		if s.polls.items[key] == nil {
			items = append(items, r.Item)
		}
	}
	for _, p := range s.polls.items {
		items = append(items, p.Item)
	}
	return items
}

// Want hands over all the items to watch from now on. One goroutine may call it while Run runs.
func (s *Stream) Want(items []Item) {
	select {
	case <-s.wanted: // not taken up yet, and outdated
	default:
	}
	s.wanted <- items
}

// Run resumes, then takes notifications until the connection or the context ends.
func (s *Stream) Run(ctx context.Context) error {
	defer s.closeFiles()
	if err := s.resume(ctx); err != nil {
		return err
	}
	s.options.Stale()
	ticker := time.NewTicker(tick) // drops ticks while we are busy, so only waiting counts as silence
	defer ticker.Stop()
	for {
		if err := s.step(ctx, ticker.C); err != nil {
			s.noteLastContact(ctx)
			return err
		}
	}
}

// step does one piece of work, keeps its update, and only then acknowledges.
func (s *Stream) step(ctx context.Context, ticks <-chan time.Time) error {
	err := s.post()
	if err != nil {
		return err
	}
	select {
	case reply := <-s.replies:
		err = s.receiveWaiting(ctx, reply)
	case <-s.startReads(ctx):
		return nil
	case read := <-s.polls.results:
		err = s.takeRead(ctx, read)
	case batch := <-s.checks.results:
		s.takeChecks(batch)
	case items := <-s.idle():
		err = s.makePlan(ctx, items)
	case <-s.busy():
		err = s.reconcile(ctx)
	case <-ticks:
		s.startChecks(ctx)
		if err = s.watch(ctx); err == nil {
			err = s.shortenDelays(ctx)
		}
	case <-s.session.Done():
		err = s.session.Err()
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil || s.gathering() {
		return err
	}
	return s.keep(ctx)
}

// keep adds the ledger's verdict to the update and makes that durable, which frees its notifications
// to be acknowledged.
func (s *Stream) keep(ctx context.Context) error {
	s.checkFirstValues()
	verdict, changed := s.ledger.Verdict()
	s.update.Verdict = verdict
	if changed {
		s.saveState()
	} else if s.update.Cursor != nil || s.hasMarks() && time.Since(s.cursorSaved) > cursorEvery {
		s.saveCursor()
	}
	s.offerCursor()
	if !s.update.Empty() || verdict.CompleteMS != s.completeMS || s.update.Wants != nil {
		if err := s.store.Keep(ctx, &s.update); err != nil {
			s.keepFailed = true
			return err
		}
	}
	for _, decoder := range s.decoders[:s.decoded] {
		decoder.Release()
	}
	s.closeFiles()
	s.acks = append(s.acks, s.pending...)
	s.pending, s.decoded, s.completeMS = s.pending[:0], 0, verdict.CompleteMS
	s.update.reset()
	s.reportRates()
	return nil
}

func (s *Stream) hasMarks() bool { return len(s.state.Subscriptions)+len(s.polls.groups) > 0 }

// post tops up the Publish requests. They carry the acknowledgements.
func (s *Stream) post() error {
	for len(s.posted) < s.window && len(s.state.Subscriptions) > 0 {
		now := steadyMS()
		if err := s.session.Post(&ua.PublishRequest{SubscriptionAcknowledgements: s.acks}, s.replies); err != nil {
			return err
		}
		s.acks, s.posted = nil, append(s.posted, now)
	}
	return nil
}

// noteLastContact stores how far keep-alives have vouched for the data, so that a later gap starts no
// earlier than it must, and the gaps that were waiting to be merged. After a failure the next
// connection has what was stored before, and so announces no less.
func (s *Stream) noteLastContact(ctx context.Context) {
	if s.keepFailed || !s.update.Empty() || !s.hasMarks() {
		return // the cursors have passed values that weren't kept
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	s.ledger.Stop()
	s.saveCursor()
	if err := s.keep(ctx); err != nil {
		s.options.Log.Debug().Err(err).Msg("the time of the last keep-alive wasn't stored")
	}
}

// nowMS is the server's clock.
func (s *Stream) nowMS() int64 { return s.ledger.ServerMS(steadyMS()) }

// call makes a request and returns its response as type R.
func call[R ua.Response](ctx context.Context, s *Stream, request ua.Request) (R, error) {
	response, err := s.session.Call(ctx, request)
	typed, _ := response.(R) // the session has checked it
	return typed, err
}

// refusal returns the status with which the server refused one request on a session that is
// still good. It returns false for a lost connection or session, where nothing was decided.
func (s *Stream) refusal(err error) (ua.StatusCode, bool) {
	var status ua.StatusCode
	if !errors.As(err, &status) || errors.Is(err, context.DeadlineExceeded) {
		return 0, false
	}
	select {
	case <-s.session.Done():
		return 0, false
	default:
	}
	switch status {
	case ua.StatusBadSessionIDInvalid, ua.StatusBadSessionClosed, ua.StatusBadSessionNotActivated,
		ua.StatusBadSecureChannelIDInvalid, ua.StatusBadSecureChannelClosed, ua.StatusBadTimeout,
		ua.StatusBadServerHalted, ua.StatusBadShutdown:
		return 0, false
	}
	return status, true
}
