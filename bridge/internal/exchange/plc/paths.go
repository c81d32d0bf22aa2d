package plc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/locate"
	"github.com/uabridge/uabridge/opcua"
)

// followAgain is how long the end of a path is trusted for polling, where it may change.
const followAgain = 5 * time.Second

// ErrMoved means that a path no longer leads to the node that was read. Nothing was written.
var ErrMoved = errors.New("a path leads to another node than before, as after a download to the PLC")

// paths is where a link's paths led when they were last followed, on one connection.
type paths struct {
	client *opcua.Client
	ends   map[config.Address]locate.End
	at     time.Time
	unsure bool // a path is missing, or ends at an id that a download may give to another node
}

// renumbered reports whether a download may give id to another node. An id in text names its signal.
func renumbered(id opcua.NodeID) bool {
	text := id.String()
	if strings.HasPrefix(text, "ns") {
		_, text, _ = strings.Cut(text, ";")
	}
	return !strings.HasPrefix(text, "s=")
}

// find returns where the addresses lead, as far as is known.
func (l *Link) find(ctx context.Context, client *opcua.Client, addresses []config.Address) ([]locate.End, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := &l.paths; p.client != client || p.unsure && time.Since(p.at) > followAgain {
		ends, err := locate.Find(ctx, client, l.addresses)
		if err != nil {
			return nil, err
		}
		*p = paths{client: client, ends: map[config.Address]locate.End{}, at: time.Now()}
		for i, end := range ends {
			if l.addresses[i].Path != "" {
				p.ends[l.addresses[i]], p.unsure = end, p.unsure || renumbered(end.ID)
			}
		}
	}
	ends := make([]locate.End, len(addresses))
	for i, address := range addresses {
		if ends[i] = l.paths.ends[address]; address.Path == "" {
			ends[i].ID = address.Node
		}
	}
	return ends, nil
}

// findAnew is find for what must not reach the wrong node: it follows again each path that may have moved.
func (l *Link) findAnew(ctx context.Context, client *opcua.Client, addresses []config.Address) ([]locate.End, error) {
	known, err := l.find(ctx, client, addresses)
	if err != nil {
		return nil, err
	}
	var doubtful []config.Address
	var were []locate.End
	for i, address := range addresses {
		if address.Path != "" && renumbered(known[i].ID) {
			doubtful, were = append(doubtful, address), append(were, known[i])
		}
	}
	are, err := locate.Find(ctx, client, doubtful)
	if err == nil && !slices.EqualFunc(were, are, func(a, b locate.End) bool { return a.ID == b.ID }) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.paths, err = paths{}, ErrMoved
	}
	return known, err
}

// noteUnknown has the paths followed again soon, as the server has lost a node.
func (l *Link) noteUnknown(status opcua.Status) {
	if status.Bad() && status.String() == "BadNodeIdUnknown" {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.paths.unsure = len(l.paths.ends) > 0
	}
}

// Recheck returns ErrMoved unless the addresses still lead to the nodes that Read has used.
func (l *Link) Recheck(ctx context.Context, addresses []config.Address) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := l.checkedClient(ctx)
	if err == nil {
		_, err = l.findAnew(ctx, client, addresses)
	}
	return err
}

// Refusal says that reading an address gave a status that isn't Good.
func Refusal(address config.Address, status opcua.Status) error {
	if address.Path == "" {
		return &opcua.NodeError{Node: address.Node, Status: status}
	}
	return fmt.Errorf("the server answers %s for the path %s: try it with `uabridge check`", status, address)
}
