// Package watched says which of its locations a source's complete span holds for. One that has just
// entered the configuration has a heartbeat before its tags are on the server.
//
// The list is a cursor of the spool, since heartbeats must be able to read it while the disk is full.
package watched

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/uabridge/uabridge/spool"
)

// Locations has, for each one that is watched, the time from which it is, in the values' own time. Its
// JSON is part of the data folder's format.
type Locations map[string]int64

func cursorName(source string) string { return source + "/locations" }

// Load returns nil, which stands for all, if no list is stored.
func Load(sp *spool.Spool, source string) (l Locations) {
	_ = json.Unmarshal(sp.Cursor(cursorName(source)), &l) // the spool's checksums have vouched for it
	return l
}

// Store is called once the gaps of the locations that have returned are stored.
func (l Locations) Store(ctx context.Context, sp *spool.Spool, source string) error {
	cursor := spool.Cursor{Name: cursorName(source)}
	cursor.Data, _ = json.Marshal(l) // numbers and strings can't fail
	if bytes.Equal(cursor.Data, sp.Cursor(cursor.Name)) {
		return nil
	}
	_, err := sp.Append(ctx, spool.Commit{Cursor: cursor})
	return err
}

// Span returns a source's span if it holds for a location, or else none.
func (l Locations) Span(location string, span spool.Span) spool.Span {
	if since, watched := l[location]; l != nil && (!watched || span.Until < since) {
		return spool.Span{}
	}
	return span
}
