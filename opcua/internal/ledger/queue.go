package ledger

const (
	// rateWindow is about how long an item's values are counted for its rate.
	rateWindow = 2000
	// rateMemory is how long a rate is remembered at least, and half of how long at most.
	rateMemory = 600_000
)

// Item is a monitored item. The caller owns it, and sets what the server granted.
type Item struct {
	Queue    uint32 // values
	Sampling int64  // 0: every change

	count  uint32 // its values since the server last had nothing more to send
	safe   uint32 // those of them that left the queue before it had had the time to fill
	recent uint32 // its values since recentFrom
	// recentFrom is by our clock, and 0 before its first value on this connection.
	recentFrom int64
	// hurriedUntil is how often its subscription must have been drained before Sampling counts.
	hurriedUntil int64
}

func (i *Item) lasts() int64 { return i.Sampling * int64(i.Queue) }

// rushed reports whether it has delivered more in a time than sampling explains, with one at each end.
func (i *Item) rushed(passed int64) bool {
	return i.count >= i.Queue && (int64(i.count)-2)*i.Sampling > passed
}

// Mark is how far a subscription's values have arrived. It is stored with them.
type Mark struct {
	Drained Moment // when the server last had nothing more to send
	Carried uint32 // the most values since that count towards any item's full queue; at least 1 if any came
}

// Response is a notification or keep-alive that answered a Publish request, or the answer to a read.
type Response struct {
	PublishMS       int64 // by the server's clock; 0 if it doesn't say
	Posted, Arrived int64 // the request and the response, by ours
	More            bool  // the server has more to send
}

// Subscription is the evidence about one subscription's queues.
type Subscription struct {
	ledger *Ledger
	mark   Mark

	publishing, keepAlive int64
	longestSilence        int64 // that a waiting request explains
	countsOver            bool  // its keep-alives come a cycle later than it granted
	slowest               int64 // sampling interval among its items
	carried               uint32
	drains                int64
	arrived               int64 // by our clock, the response that set the mark; 0 on a new connection
	untimed               arrivals
	parts                 parts
	delivering            []delivery
	losing                []*OpenGap // they end when it is next drained
}

// delivery is an item that has had a value since the mark.
type delivery struct {
	*Item
	key string
}

// Mark returns what must be stored with the values so far.
func (s *Subscription) Mark() Mark { return s.mark }

// Grant takes the subscription's publishing interval and keep-alive period.
func (s *Subscription) Grant(publishing, keepAlive int64) {
	s.publishing, s.keepAlive = publishing, keepAlive
	s.longestSilence += s.silence() // a server may start its count anew
}

// silence is the keep-alive period as the server really keeps it, with room for jitter.
func (s *Subscription) silence() int64 {
	if s.countsOver {
		return s.keepAlive + s.publishing*3/2
	}
	return s.keepAlive + s.publishing/2
}

// Watch takes an item that the server has granted or changed.
func (s *Subscription) Watch(item *Item) { s.slowest = max(s.slowest, item.Sampling) }

// Slow comes before an item gets a longer sampling interval, while so many earlier responses are yet to
// be taken. If the old interval has had the time to fill the queue, the new one proves nothing until a
// later response has emptied it. A queue of one that was sampled has given a value in each cycle, and
// the new interval promises no more.
func (s *Subscription) Slow(item *Item, now int64, waiting int) {
	if (item.Queue > 1 || item.Sampling == 0) && s.ledger.clock.at(now).since(s.mark.Drained) >= item.lasts() {
		item.hurriedUntil = s.drains + int64(waiting) + 1
	}
}

// CompleteMS is the server's time up to which every change has been sent. A change waits for its
// sample, and the sample for its place in the queue.
func (s *Subscription) CompleteMS() int64 { return s.complete(s.slowest).Server }

func (s *Subscription) complete(sampling int64) Moment {
	return s.mark.Drained.minus(sampling + s.publishing)
}

// Value takes one value or event of an item.
func (s *Subscription) Value(item *Item, key string) {
	if item.count == 0 {
		s.delivering = append(s.delivering, delivery{item, key})
	}
	item.count++
}

// Overflow takes the server's word that an item's queue ran over.
func (s *Subscription) Overflow(item *Item, key string) {
	s.ledger.lose(s, ServerOverflow, s.complete(item.Sampling), key)
}

// Overtaken notes a value that is passed over, since the item that replaces its own was heard first.
func (s *Subscription) Overtaken(item *Item, key string) {
	s.ledger.lose(s, SubscriptionLost, s.complete(item.Sampling), key)
}

// Revived notes that a new item has brought what the one before failed to, since a time of the server's.
func (s *Subscription) Revived(serverMS int64, key string) {
	s.ledger.lose(s, SubscriptionLost, s.completeOr(serverMS), key)
}

// completeOr returns a time of the server's, or how far the subscription is complete if that is earlier.
func (s *Subscription) completeOr(serverMS int64) Moment {
	from := s.complete(s.slowest)
	return from.minus(max(from.Server-serverMS, 0))
}

// Unreadable notes a value of an item, or of any for "", that couldn't be decoded.
func (s *Subscription) Unreadable(key string) {
	s.ledger.lose(s, Undecodable, s.complete(s.slowest), key)
}

// Hole notes a notification that never came, and that the server no longer has.
func (s *Subscription) Hole() { s.ledger.lose(s, MessageLost, s.complete(s.slowest), "") }

// Republished ends a notification that was asked for again. It doesn't say whether more was waiting.
// The server first sent it at publishMS, or 0 if it doesn't tell.
func (s *Subscription) Republished(publishMS, now int64) {
	// By the server's clock as it was at the mark, or as it is now: it may have been set in between.
	at := s.ledger.clock.at(now)
	took := max(publishMS-s.mark.Drained.Server, at.since(s.mark.Drained)-(at.Server-publishMS))
	for _, d := range s.delivering {
		if publishMS > 0 && took < s.lasts(d.Item) && !d.rushed(took) {
			d.safe = s.carried + d.count
		}
	}
	s.parts = parts{open: true}
	s.Part(now)
}

// Part ends those values of a notification that are stored ahead of its others.
func (s *Subscription) Part(now int64) {
	s.ledger.now = s.ledger.clock.at(now)
	s.judgeQueues(s.ledger.now.since(s.mark.Drained), true)
}

// Published ends a response, after its values.
func (s *Subscription) Published(r Response) {
	l := s.ledger
	l.now = l.clock.read(r.PublishMS, r.Posted, r.Arrived)
	at, drained := s.drainedAt(r)
	at, drained = s.endPart(r, at, drained)
	s.measureRates(drained)
	s.judgeQueues(s.unattended(r))
	if !drained {
		return
	}
	if over := l.now.since(s.mark.Drained) - s.keepAlive; len(s.delivering) == 0 && s.arrived != 0 {
		s.countsOver = over > s.publishing/2 && over < s.publishing*3/2
	}
	for _, d := range s.delivering {
		d.count, d.safe = 0, 0
	}
	clear(s.delivering)
	for _, gap := range s.losing {
		gap.until = l.now
	}
	s.mark, s.carried, s.arrived, s.drains = Mark{Drained: at}, 0, r.Arrived, s.drains+1
	s.delivering, s.losing, s.longestSilence = s.delivering[:0], nil, s.silence()
}

// unattended returns how long the queues may have gone without being emptied, and whether a cycle may
// have found no request. A cycle with nothing to send leaves no trace, so it counts as attended only if
// a request had reached the server by then and no keep-alive is overdue.
func (s *Subscription) unattended(r Response) (length int64, missedCycle bool) {
	passed := s.ledger.now.since(s.mark.Drained)
	// What delayed the last response may have delayed the request as well.
	late := max(r.Posted, s.arrived) - s.mark.Drained.Ours
	switch {
	case s.arrived == 0 || passed > s.longestSilence:
		return passed, true
	case s.mark.Carried > 0: // the cycle needs several notifications
		return passed, passed > s.publishing*3/2 || late > s.publishing
	}
	return min(passed, max(late, s.publishing)), late > s.publishing
}

// judgeQueues finds the items whose queues may have run over in so long a time.
func (s *Subscription) judgeQueues(unattended int64, missedCycle bool) {
	passed := s.ledger.now.since(s.mark.Drained)
	for _, d := range s.delivering {
		values, lasts := s.carried+d.count-d.safe, s.lasts(d.Item)
		if values >= d.Queue && (lasts == 0 || d.rushed(passed) || unattended > lasts && (missedCycle || lasts < s.publishing)) {
			s.Overflow(d.Item, d.key)
			values = 0 // its gap goes on over a restart, and the other items' counts needn't stand for it
		}
		s.mark.Carried = max(s.mark.Carried, values, 1)
	}
}

// lasts returns how long an item's queue has surely needed to fill since the mark.
func (s *Subscription) lasts(item *Item) int64 {
	if s.ledger.state.Unsampled || s.drains < item.hurriedUntil {
		return 0
	}
	return item.lasts()
}

// measureRates notices a server that queues more often than it samples, and how soon that fills a queue.
func (s *Subscription) measureRates(drained bool) {
	l := s.ledger
	passed := l.now.since(s.mark.Drained)
	for _, d := range s.delivering {
		if from := l.now.Ours - passed; from-d.recentFrom > rateWindow {
			d.recentFrom, d.recent = from, 0
		}
		values, within := int64(d.recent+d.count), l.now.Ours-d.recentFrom
		if drained {
			d.recent += d.count
		}
		// A first value, one that was being sampled at the mark, and jitter may come on top.
		if (values-3)*d.Sampling > within*5/4 && !l.state.Unsampled {
			l.state.Unsampled, l.changed = true, true
		}
		if l.state.Unsampled || d.Sampling == 0 {
			l.fills.note(l.now.Ours, int64(d.Queue)*max(within, 1000)/values)
		}
	}
}

// shortest remembers the shortest length that was noted lately.
type shortest struct {
	recent, previous int64 // 0: none
	began            int64
}

func (s *shortest) note(now, length int64) {
	if now-s.began > rateMemory {
		*s = shortest{previous: s.recent, began: now}
	}
	if s.recent == 0 || length < s.recent {
		s.recent = max(length, 1)
	}
}

func (s *shortest) length() int64 {
	if s.previous == 0 {
		return s.recent
	}
	return min(s.recent, s.previous)
}
