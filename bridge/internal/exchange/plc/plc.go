// Package plc is the one way by which handshakes and writes reach a source.
//
// It bounds each call's time, and refuses all calls while a namespace index names another namespace
// than it first did: a write would then reach a node that the configuration never meant.
package plc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	source string
	nodes  []opcua.NodeID
	spool  *spool.Spool
	client atomic.Pointer[opcua.Client]

	mu      sync.Mutex
	checked []string // the server's namespaces when they last were as they should be
}

// NewLink returns the link to a source of which nodes are used. It begins unconnected.
func NewLink(source string, nodes []opcua.NodeID, sp *spool.Spool) *Link {
	return &Link{source: source, nodes: nodes, spool: sp}
}

// Set replaces the connection. Nil means that there is none.
func (l *Link) Set(client *opcua.Client) { l.client.Store(client) }

// Read is opcua.Client.Read.
func (l *Link) Read(ctx context.Context, nodes []opcua.NodeID) ([][]opcua.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := l.checkedClient(ctx)
	if err != nil {
		return nil, err
	}
	return client.Read(ctx, nodes)
}

// Write returns nil if the server took every value. Its refusal of one is an *opcua.NodeError.
func (l *Link) Write(ctx context.Context, writes ...opcua.Write) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := l.checkedClient(ctx)
	if err != nil {
		return err
	}
	outcomes, err := client.Write(ctx, writes)
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		if _, refused := errors.AsType[*opcua.NodeError](outcome); refused {
			return outcome
		}
		if outcome != nil && !errors.Is(outcome, opcua.ErrNotWritten) {
			return fmt.Errorf("%w: %w", ErrWrongType, outcome)
		}
	}
	return nil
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
	nodes, err := client.Describe(ctx, l.nodes)
	if err != nil {
		return false, err
	}
	pins := map[string][]byte{}
	for _, node := range nodes {
		if node.ID.NamespaceURI() != "" || node.Namespace == "" {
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
