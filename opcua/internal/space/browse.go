package space

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

const (
	// MaxAnswers bounds the references, attributes and leaves that one call takes from a server.
	MaxAnswers = 2_000_000
	// MaxAnswerBytes bounds the text in them.
	MaxAnswerBytes = 256 << 20

	pageSize      = 1000 // references a node and response
	maxEmptyPages = 100
)

var errTooMany = fmt.Errorf("the server's answers exceed the limit of %d entries or %d MiB: ask for fewer nodes at once",
	MaxAnswers, MaxAnswerBytes>>20)

// budget is what one call may still take from a server.
type budget struct{ entries, bytes int }

func newBudget() *budget { return &budget{MaxAnswers, MaxAnswerBytes} }

// spend takes one entry of the given size.
func (b *budget) spend(bytes int) error {
	if b.entries == 0 || bytes > b.bytes {
		return errTooMany
	}
	b.entries, b.bytes = b.entries-1, b.bytes-bytes
	return nil
}

// query asks for the references of one type, and its subtypes, that a node has.
type query struct {
	node      nodeid.ID // local
	reference uint32
	inverse   bool
	classes   ua.NodeClass // 0 for all

	// The answer.
	status  reader.Status
	targets []target
}

// target is the node at the other end of a reference.
type target struct {
	node      nodeid.ID // local
	name      string
	class     ua.NodeClass
	reference uint32 // the type, if it is a standard one
	typeOf    uint32 // the type definition, if it is a standard one
}

// browser answers queries, while it holds the session's continuation points.
type browser struct {
	*Space
	quota      *budget
	open       []page
	retries    []*query // to be asked again: the server had no continuation point for them
	emptyPages int
}

// page is a query that has more to come.
type page struct {
	query *query
	point []byte
}

// browse fills in the answer of each query.
func (s *Space) browse(ctx context.Context, quota *budget, queries []*query) error {
	return s.browses.run(len(queries), func(from, to int) (int, error) {
		if err := s.browsing.Take(ctx); err != nil {
			return 0, err
		}
		defer s.browsing.Leave()
		b := browser{Space: s, quota: quota}
		defer b.release(ctx)
		return to - from, b.all(ctx, queries[from:to])
	})
}

// all retries in groups of as many as the server did page through at once.
func (b *browser) all(ctx context.Context, queries []*query) error {
	if len(queries) == 0 {
		return nil
	}
	paged, err := b.round(ctx, queries)
	if err != nil {
		return err
	}
	retries := b.retries
	b.retries = nil
	if len(queries) == 1 && len(retries) == 1 {
		return fmt.Errorf("browse %s: %w", queries[0].node, ua.StatusCode(queries[0].status))
	}
	for group := range slices.Chunk(retries, max(min(paged, len(queries)/2), 1)) {
		if err := b.all(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// round browses, follows every continuation point to its end, and returns how many there were.
func (b *browser) round(ctx context.Context, queries []*query) (int, error) {
	req := &ua.BrowseRequest{
		View:                          &ua.ViewDescription{ViewID: ua.NewTwoByteNodeID(0)},
		RequestedMaxReferencesPerNode: pageSize,
	}
	asked := make([]page, len(queries))
	for i, q := range queries {
		q.targets, asked[i].query = nil, q
		req.NodesToBrowse = append(req.NodesToBrowse, q.description())
	}
	response, err := call[*ua.BrowseResponse](ctx, b.caller, req)
	for len(queries) == 1 && TooLarge(err) && req.RequestedMaxReferencesPerNode > 1 {
		req.RequestedMaxReferencesPerNode /= 2
		response, err = call[*ua.BrowseResponse](ctx, b.caller, req)
	}
	if err == nil {
		err = b.take(asked, response.Results)
	}
	retries := len(b.retries)
	paged := len(b.open)
	for err == nil && len(b.open) > 0 {
		err = b.next(ctx)
	}
	// Some servers hand out points freely and take back the older ones.
	return paged - (len(b.retries) - retries), err
}

func (q *query) description() *ua.BrowseDescription {
	direction := ua.BrowseDirectionForward
	if q.inverse {
		direction = ua.BrowseDirectionInverse
	}
	return &ua.BrowseDescription{
		NodeID:          nodeid.ToUA(q.node),
		BrowseDirection: direction,
		ReferenceTypeID: ua.NewNumericNodeID(0, q.reference),
		IncludeSubtypes: true,
		NodeClassMask:   uint32(q.classes),
		ResultMask:      uint32(ua.BrowseResultMaskAll &^ ua.BrowseResultMaskDisplayName),
	}
}

func (b *browser) next(ctx context.Context) error {
	response, err := call[*ua.BrowseNextResponse](ctx, b.caller, &ua.BrowseNextRequest{ContinuationPoints: b.points()})
	if err != nil {
		return err
	}
	return b.take(b.open, response.Results)
}

func (b *browser) points() [][]byte {
	points := make([][]byte, len(b.open))
	for i, p := range b.open {
		points[i] = p.point
	}
	return points
}

func (b *browser) take(asked []page, results []*ua.BrowseResult) error {
	if err := checkCount(len(results), len(asked)); err != nil {
		return err
	}
	b.open = nil
	references := 0
	for i, result := range results {
		q := asked[i].query
		q.status = reader.Status(result.StatusCode)
		references += len(result.References)
		if result.StatusCode == ua.StatusBadNoContinuationPoints || result.StatusCode == ua.StatusBadContinuationPointInvalid {
			b.retries = append(b.retries, q)
		} else if len(result.ContinuationPoint) > 0 && !q.status.Bad() {
			b.open = append(b.open, page{q, result.ContinuationPoint})
		}
	}
	if references > 0 {
		b.emptyPages = 0
	} else if b.emptyPages++; b.emptyPages > maxEmptyPages && len(b.open) > 0 {
		return fmt.Errorf("%w: it sends empty pages of references without end", errAnswer)
	}
	for i, result := range results {
		if err := b.collect(asked[i].query, result.References); err != nil {
			return err
		}
	}
	return nil
}

func (b *browser) collect(q *query, references []*ua.ReferenceDescription) error {
	st := b.state.Load()
	for _, r := range references {
		node, known := nodeid.FromUA(r.NodeID.NodeID), true
		if err := b.quota.spend(len(r.BrowseName.Name) + nodeid.Size(node)); err != nil {
			return err
		}
		if r.NodeID.NamespaceURI != "" {
			node, known = st.local(nodeid.WithURI(node, r.NodeID.NamespaceURI))
		}
		if !known || node.IsZero() || r.NodeID.ServerIndex != 0 {
			continue // it isn't on this server
		}
		q.targets = append(q.targets, target{
			node:      node,
			name:      r.BrowseName.Name,
			class:     r.NodeClass,
			reference: nodeid.Standard(nodeid.FromUA(r.ReferenceTypeID)),
			typeOf:    nodeid.Standard(nodeid.FromUA(r.TypeDefinition.NodeID)),
		})
	}
	return nil
}

// release gives back the continuation points of a browse that failed. They would otherwise be gone
// for as long as the session lasts, which may be longer than this process.
func (b *browser) release(ctx context.Context) {
	if len(b.open) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// The browse's own error is the one to report.
	_, _ = b.caller.CallRaw(ctx, &ua.BrowseNextRequest{ReleaseContinuationPoints: true, ContinuationPoints: b.points()})
}
