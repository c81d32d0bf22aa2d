// Package space asks a server about its address space: its namespaces and limits, what its nodes
// are, what lies below them, their values and the layout of its structures. It also writes values.
//
// Every request is batched, sized to the server's limits, and halved when the server refuses it as
// too large. A fault of one node is reported with that node; a returned error concerns the whole
// call. All methods are safe for concurrent use. The package knows nothing of subscriptions, tags
// or how the session came to be.
package space

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/internal/turn"
	"github.com/uabridge/uabridge/opcua/internal/nodeid"
	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// Caller is a session. A fault or a bad service result is an error that wraps a ua.StatusCode.
type Caller interface {
	CallRaw(ctx context.Context, req ua.Request) ([]byte, error)
}

// Server is what a server says of itself.
type Server struct {
	Product    string
	StartMS    int64         // when it started, by its own clock; 0 if it doesn't say
	Skew       time.Duration // how far its clock is ahead of ours
	Namespaces []string      // the URIs by index; not to be changed
	Limits     Limits
}

// Limits are those that a server advertises. Zero means that it names none.
type Limits struct {
	MaxNodesPerRead, MaxNodesPerWrite, MaxNodesPerBrowse int
	MaxMonitoredItemsPerCall, MaxMonitoredItems          int
	MaxMonitoredItemsPerSubscription                     int
	MaxSubscriptionsPerSession                           int
}

// Space is one session's view of a server.
type Space struct {
	caller                 Caller
	state                  atomic.Pointer[state]
	reads, writes, browses batcher
	browsing               turn.Turn // a session has few continuation points, so one browse runs at a time
	parts                  partChoices
}

// state is replaced as a whole, since node ids and types hold only together with their namespaces.
type state struct {
	server  Server
	indexes map[string]uint16
	types   *catalog
}

// Load reads a server's namespaces, limits, start time and clock.
func Load(ctx context.Context, caller Caller) (*Space, error) {
	s := &Space{caller: caller, browsing: turn.New()}
	s.state.Store(&state{types: newCatalog(s)})
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Server returns what Load or the latest Refresh read.
func (s *Space) Server() Server { return s.state.Load().server }

// Refresh reads again what Load does, and forgets the types, which a download to a PLC may change.
func (s *Space) Refresh(ctx context.Context) error {
	server, err := s.readServer(ctx)
	if err != nil {
		return fmt.Errorf("read the server's namespaces and limits: %w", err)
	}
	s.reads.lower(server.Limits.MaxNodesPerRead)
	s.writes.lower(server.Limits.MaxNodesPerWrite)
	s.browses.lower(server.Limits.MaxNodesPerBrowse)
	indexes := make(map[string]uint16, len(server.Namespaces))
	for index, uri := range slices.Backward(server.Namespaces) {
		indexes[uri] = uint16(index)
	}
	s.state.Store(&state{server: server, indexes: indexes, types: newCatalog(s)})
	return nil
}

func (s *Space) readServer(ctx context.Context) (Server, error) {
	var server Server
	var namespaces string
	limit := func(n *int) func(reader.Value) {
		return func(v reader.Value) { *n = int(min(max(v.Number, 0), math.MaxInt32)) }
	}
	limits, asked := &server.Limits, time.Now()
	facts := []struct {
		node uint32
		take func(reader.Value)
	}{
		{id.Server_ServerStatus_CurrentTime, func(v reader.Value) {
			if ms := dateOf(v); ms != 0 {
				server.Skew = time.UnixMilli(ms).Sub(asked.Add(time.Since(asked) / 2))
			}
		}},
		{id.Server_ServerStatus_StartTime, func(v reader.Value) { server.StartMS = dateOf(v) }},
		{id.Server_ServerStatus_BuildInfo_ProductName, func(v reader.Value) { server.Product = textOf(v) }},
		{id.Server_NamespaceArray, func(v reader.Value) { namespaces = textOf(v) }},
		{id.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead, limit(&limits.MaxNodesPerRead)},
		{id.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite, limit(&limits.MaxNodesPerWrite)},
		{id.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse, limit(&limits.MaxNodesPerBrowse)},
		{id.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall, limit(&limits.MaxMonitoredItemsPerCall)},
		{id.Server_ServerCapabilities_MaxMonitoredItems, limit(&limits.MaxMonitoredItems)},
		{id.Server_ServerCapabilities_MaxMonitoredItemsPerSubscription, limit(&limits.MaxMonitoredItemsPerSubscription)},
		{id.Server_ServerCapabilities_MaxSubscriptionsPerSession, limit(&limits.MaxSubscriptionsPerSession)},
	}
	ids := make([]nodeid.ID, len(facts))
	for i, fact := range facts {
		ids[i] = nodeid.Numeric(0, fact.node)
	}
	values, err := s.Read(ctx, ids)
	if err != nil {
		return Server{}, err
	}
	for i, fact := range facts {
		if v := values[i][0]; !v.Status.Bad() {
			fact.take(v)
		}
	}
	if json.Unmarshal([]byte(namespaces), &server.Namespaces) != nil || len(server.Namespaces) == 0 {
		server.Namespaces = []string{nodeid.StandardNamespace} // ids by index work without the table
	}
	if len(server.Namespaces) > math.MaxUint16+1 {
		return Server{}, errors.New("it lists more namespaces than a node id can name")
	}
	return server, nil
}

// CurrentMS reads the server's clock. It returns 0 if that fails.
func (s *Space) CurrentMS(ctx context.Context) int64 {
	values, err := s.Read(ctx, []nodeid.ID{nodeid.Numeric(0, id.Server_ServerStatus_CurrentTime)})
	if err != nil {
		return 0
	}
	return dateOf(values[0][0])
}

// textOf returns "" for a value that is no string.
func textOf(v reader.Value) string {
	var text string
	if json.Unmarshal(v.JSON, &text) != nil {
		return ""
	}
	return text
}

// dateOf returns Unix milliseconds, or 0 for a value that is no date.
func dateOf(v reader.Value) int64 {
	t, err := time.Parse(time.RFC3339Nano, textOf(v))
	if err != nil || t.Year() == 1601 || t.Year() == 9999 {
		return 0
	}
	return t.UnixMilli()
}

// Decoder returns a new decoder, which fetches the server's type definitions as it needs them.
func (s *Space) Decoder() *reader.Decoder { return reader.NewDecoder(s) }

// Resolve returns a node's id as the server numbers its namespaces now.
func (s *Space) Resolve(node nodeid.ID) (*ua.NodeID, error) {
	local, ok := s.state.Load().local(node)
	if !ok {
		return nil, &NodeError{Node: node, Status: unknownNode}
	}
	return nodeid.ToUA(local), nil
}

// local returns node with its namespace by index, as the server takes it.
func (st *state) local(node nodeid.ID) (nodeid.ID, bool) {
	if node.NamespaceURI() == "" {
		return node, true
	}
	index, ok := st.indexes[node.NamespaceURI()]
	return nodeid.WithIndex(node, index), ok
}

// locals is local for many nodes. One whose namespace the server doesn't have becomes the null node.
func (st *state) locals(nodes []nodeid.ID) []nodeid.ID {
	ids := make([]nodeid.ID, len(nodes))
	for i, node := range nodes {
		if local, ok := st.local(node); ok {
			ids[i] = local
		}
	}
	return ids
}

// namespace returns the URI of a local id's namespace, or "" if the server lists none.
func (st *state) namespace(local nodeid.ID) string {
	if index := int(nodeid.Index(local)); index < len(st.server.Namespaces) {
		return st.server.Namespaces[index]
	}
	return ""
}

// byURI returns a local id with its namespace by URI, where that leads back to the same index.
func (st *state) byURI(local nodeid.ID) nodeid.ID {
	uri := st.namespace(local)
	if index := nodeid.Index(local); index == 0 || uri == "" || st.indexes[uri] != index {
		return local
	}
	return nodeid.WithURI(local, uri)
}

// stateWith returns the state, refreshed if it lacks a namespace of nodes: a PLC may accept sessions
// before it has loaded its program.
func (s *Space) stateWith(ctx context.Context, nodes ...nodeid.ID) (*state, error) {
	st := s.state.Load()
	for _, node := range nodes {
		if local, ok := st.local(node); !ok || st.namespace(local) == "" {
			err := s.Refresh(ctx)
			return s.state.Load(), err
		}
	}
	return st, nil
}

// unknownNode is also the status of a node whose namespace the server doesn't have.
var unknownNode = reader.Status(ua.StatusBadNodeIDUnknown)

// NodeError says that the server doesn't have a node, or refuses what was asked of it.
type NodeError struct {
	Node   nodeid.ID
	Status reader.Status
}

func (e *NodeError) Error() string {
	if e.Status == unknownNode {
		return fmt.Sprintf("the server has no node %s (%s)", e.Node, e.Status)
	}
	return fmt.Sprintf("the server answers %s for the node %s", e.Status, e.Node)
}

// Unwrap returns the status as gopcua's error.
func (e *NodeError) Unwrap() error { return ua.StatusCode(e.Status) }
