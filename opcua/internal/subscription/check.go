package subscription

import (
	"context"
	"slices"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/space"
)

// maxPerCheck keeps a read short, since a small server publishes nothing meanwhile.
const maxPerCheck = 100

// checkPause is the least time between two rounds, in milliseconds. A dead item brings another plan, and
// one that the server never samples is dead again at once.
const checkPause = 60_000

// checks find the items that the server has ended without a word, as asyncua does when a node is deleted
// and made again. After each plan the items that it kept are read. One is dead if it stays silent while
// two reads give another value than its last: a single read may have met a pulse between two samples.
type checks struct {
	wanted   []*row
	nextMS   int64 // by the steady clock, when those may be read
	suspects []checked
	reading  bool
	results  chan []checked
}

// checked is a row that is being read. The read's goroutine has a copy of what it needs.
type checked struct {
	row     *row
	node    nodeid.ID
	shape   reader.Shape
	heardIn int    // the row's, before the first read
	hash    uint64 // of the value that was read; 0 if there was none
	dueMS   int64  // by the steady clock, when that value should have come; 0 before the first read
}

func (c *checked) silent() bool {
	return c.row.live() && c.row.retire == 0 && !c.row.NodeGone && c.row.heardIn == c.heardIn
}

// compareWithOlder is for a row that has given a value while its key has several.
func (r *row) compareWithOlder() {
	r.spoken.outdoneMS = 0
	switch older := r.older; {
	case older == nil || !older.hasValues() || older.Node != r.Node || older.Shape != r.Shape:
	case older.Hash == 0 || older.Hash == r.Hash || older.heardIn == r.heardIn || older.Deadband > 0 && !older.Unfiltered:
		older.spoken.outdoneMS = 0
	case older.spoken.outdoneMS == 0:
		older.spoken.outdoneMS = steadyMS()
	}
}

// checkReplaced is for a row that is being deleted. It was dead if it has had two samplings to give what its
// replacement gave.
func (s *Stream) checkReplaced(r *row) {
	newer, outdoneMS := s.current[r.Key], r.spoken.outdoneMS
	if outdoneMS != 0 && !r.NodeGone && r.live() && newer != r && newer.live() &&
		r.sub.ledger.Mark().Drained.Ours > outdoneMS+2*r.Sampling.Milliseconds() {
		newer.sub.ledger.Revived(max(newer.LastMS, s.state.StartMS), r.Key)
	}
}

// startChecks reads the suspects that are due, and the wanted rows, unless a read is under way.
func (s *Stream) startChecks(ctx context.Context) {
	c := &s.checks
	if c.reading {
		return
	}
	var batch []checked
	c.suspects = slices.DeleteFunc(c.suspects, func(suspect checked) bool {
		due := suspect.silent() && suspect.row.sub.ledger.Mark().Drained.Ours > suspect.dueMS
		if due {
			batch = append(batch, suspect)
		}
		return due || !suspect.silent()
	})
	if len(c.wanted) > 0 && steadyMS() >= c.nextMS {
		suspected := map[*row]bool{}
		for _, suspect := range slices.Concat(batch, c.suspects) {
			suspected[suspect.row] = true
		}
		for _, r := range c.wanted {
			if !suspected[r] {
				batch = append(batch, checked{row: r, node: r.Node, shape: r.Shape, heardIn: r.heardIn})
			}
		}
		c.wanted, c.nextMS = nil, steadyMS()+checkPause
	}
	if c.reading = batch != nil; c.reading {
		perRead := maxPerCheck
		for _, sub := range s.state.Subscriptions {
			perRead = min(perRead, max(notificationSize/max(sub.Largest, 1), 1))
		}
		go func() {
			for part := range slices.Chunk(batch, perRead) {
				readHashes(ctx, s.space, part)
			}
			c.results <- batch
		}()
	}
}

// readHashes leaves a failure to the Publish requests, which will show it too.
func readHashes(ctx context.Context, sp *space.Space, batch []checked) {
	nodes := make([]nodeid.ID, len(batch))
	for i := range batch {
		nodes[i], batch[i].hash = batch[i].node, 0
	}
	read := space.Reading{MaxAge: firstValueWait, ShapeOf: func(node int) reader.Shape { return batch[node].shape }}
	if sp.Poll(ctx, nodes, &read) != nil {
		return
	}
	for i := range read.Values {
		if v := &read.Values[i]; !v.Status.Bad() && v.Kind != reader.Undecodable {
			batch[v.Handle].hash = addHash(batch[v.Handle].hash, v)
		}
	}
}

func (s *Stream) takeChecks(batch []checked) {
	s.checks.reading = false
	for _, c := range batch {
		switch r := c.row; {
		case !c.silent() || c.hash == 0 || c.hash == r.Hash:
		case r.Hash == 0: // it hasn't been heard since the start
			r.Hash = c.hash
		case c.dueMS == 0:
			c.dueMS = steadyMS() + (r.Sampling + r.sub.Publishing + firstValueWait).Milliseconds()
			s.checks.suspects = append(s.checks.suspects, c)
		default:
			s.ledger.MissSince(r.sub.ledger, max(r.LastMS, s.state.StartMS), r.Key)
			s.endRow(r)
		}
	}
}
