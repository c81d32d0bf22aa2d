package tags

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/locate"
	"github.com/uabridge/uabridge/opcua"
)

const signalPrefix = "signal."

// findSignals makes an item for each handshake's trigger. A missing one is the handshake's to report.
func (r *Result) findSignals(ctx context.Context, client *opcua.Client, source config.Source) error {
	var triggers []config.Address
	for _, h := range slices.Concat(source.Records, source.Requests) {
		triggers = append(triggers, h.Trigger)
	}
	ends, err := locate.Find(ctx, client, triggers)
	if err != nil {
		return fmt.Errorf("look up the triggers: %w", err)
	}
	seen := map[opcua.NodeID]bool{}
	for _, end := range ends {
		if !end.Status.Bad() && !seen[end.ID] {
			seen[end.ID] = true
			r.signals = append(r.signals, opcua.Item{Key: signalPrefix + end.ID.String(), Node: end.ID, Interval: source.Interval, Signal: true, Poll: source.Poll})
		}
	}
	return nil
}

// Trigger returns the node id in a signal's key. Unlike a tag's key, that has an = in it.
func Trigger(key string) (node string, ok bool) {
	return strings.TrimPrefix(key, signalPrefix), strings.Contains(key, "=")
}
