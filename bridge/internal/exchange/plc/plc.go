// Package plc is the one way by which handshakes and writes reach a source.
//
// It bounds each call's time, and refuses all calls while a namespace index names another namespace
// than it first did: a write would then reach a node that the configuration never meant. For the
// same reason, a path to a numeric id is followed anew before each write.
package plc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
)

const callTimeout = 10 * time.Second

var (
	// ErrDown means that nothing was sent to the PLC.
	ErrDown = errors.New("the source is not connected")
	// ErrWrongType means that a value doesn't convert to its node's type, so that none was written.
	ErrWrongType = errors.New("nothing is written")
)

// Link outlives a source's connections. It is safe for concurrent use.
type Link struct {
	source    string
	addresses []config.Address
	spool     *spool.Spool
	client    atomic.Pointer[opcua.Client]

	mu      sync.Mutex
	checked []string // the server's namespaces when they last were as they should be
	paths   paths
}

// Write is a value for a node, in the JSON that reading it would give, or that Scale would make of that.
type Write struct {
	Node  config.Address
	JSON  []byte
	Scale *shape.Scale
}

// NewLink returns the link to a source of which the addresses are used. It begins unconnected.
func NewLink(source string, addresses []config.Address, sp *spool.Spool) *Link {
	return &Link{source: source, addresses: addresses, spool: sp}
}

// Set replaces the connection. Nil means that there is none.
func (l *Link) Set(client *opcua.Client) { l.client.Store(client) }

// Read is opcua.Client.Read. A path that leads nowhere gives a Bad status, and costs only itself.
func (l *Link) Read(ctx context.Context, addresses []config.Address) ([][]opcua.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := l.checkedClient(ctx)
	if err != nil {
		return nil, err
	}
	ends, err := l.find(ctx, client, addresses)
	if err != nil {
		return nil, err
	}
	nodes := make([]opcua.NodeID, 0, len(ends))
	for _, end := range ends {
		if !end.Status.Bad() {
			nodes = append(nodes, end.ID)
		}
	}
	read, err := client.Read(ctx, nodes)
	if err != nil {
		return nil, err
	}
	values := make([][]opcua.Value, len(ends))
	for i, end := range ends {
		if end.Status.Bad() {
			values[i] = []opcua.Value{{Status: end.Status, Kind: opcua.Null}}
			continue
		}
		values[i], read = read[0], read[1:]
		l.noteUnknown(values[i][0].Status)
	}
	return values, nil
}

// Write returns nil if the server took every value. Its refusal of one is an *opcua.NodeError.
func (l *Link) Write(ctx context.Context, writes ...Write) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := l.checkedClient(ctx)
	if err != nil {
		return err
	}
	prepared, err := l.prepare(ctx, client, writes)
	if err != nil {
		return err
	}
	outcomes, err := client.Write(ctx, prepared)
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		if refusal, refused := errors.AsType[*opcua.NodeError](outcome); refused {
			l.noteUnknown(refusal.Status)
			return outcome
		}
		if outcome != nil && !errors.Is(outcome, opcua.ErrNotWritten) {
			return fmt.Errorf("%w: %w", ErrWrongType, outcome)
		}
	}
	return nil
}

func (l *Link) prepare(ctx context.Context, client *opcua.Client, writes []Write) ([]opcua.Write, error) {
	addresses := make([]config.Address, len(writes))
	for i, w := range writes {
		addresses[i] = w.Node
	}
	ends, err := l.findAnew(ctx, client, addresses)
	prepared := make([]opcua.Write, len(writes))
	for i := 0; i < len(writes) && err == nil; i++ {
		prepared[i] = opcua.Write{Node: ends[i].ID, JSON: writes[i].JSON}
		if err = ends[i].Err(); err == nil && writes[i].Scale != nil {
			prepared[i].JSON, err = unscale(ctx, client, ends[i].ID, writes[i])
		}
	}
	return prepared, err
}

func (l *Link) checkedClient(ctx context.Context) (*opcua.Client, error) {
	client := l.client.Load()
	if client == nil {
		return nil, ErrDown
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.checked != nil && slices.Equal(l.checked, client.Server().Namespaces) {
		return client, nil
	}
	complete, err := l.pinNamespaces(ctx, client)
	if l.checked = nil; err == nil && complete {
		l.checked = client.Server().Namespaces
	}
	return client, err
}

// pinNamespaces compares each node's namespace with the one on disk, and stores those that are new.
// It isn't complete while the server lacks one.
func (l *Link) pinNamespaces(ctx context.Context, client *opcua.Client) (complete bool, err error) {
	var ids []opcua.NodeID
	for _, address := range l.addresses {
		ids = append(ids, address.Node)
	}
	nodes, err := client.Describe(ctx, slices.Compact(ids))
	if err != nil {
		return false, err
	}
	pins := map[string][]byte{}
	for _, node := range nodes {
		if node.ID.NamespaceURI() != "" || node.Namespace == "" || node.ID == opcua.ObjectsFolder() {
			continue
		}
		key := "exchange/namespace/" + l.source + "/" + node.ID.String()
		switch pinned, err := l.spool.State(key); {
		case err != nil:
			return false, err
		case pinned == nil:
			pins[key] = []byte(node.Namespace)
		case string(pinned) != node.Namespace:
			return false, fmt.Errorf("%s was in the namespace %q and is now in %q, so nothing is written to this source: "+
				"name the one you mean with nsu= in place of ns=", node.ID, pinned, node.Namespace)
		}
	}
	if len(pins) > 0 {
		_, err = l.spool.Append(ctx, spool.Commit{State: pins})
	}
	return !slices.ContainsFunc(nodes, func(n opcua.Node) bool { return n.Namespace == "" }), err
}
