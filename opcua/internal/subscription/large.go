package subscription

import (
	"bytes"
	"context"
	"math/bits"

	"github.com/uabridge/uabridge/opcua/internal/reader"
	"github.com/uabridge/uabridge/opcua/internal/session"
)

const (
	// maxPerPublish is the most values that a notification is asked to have, and notificationSize about
	// the most bytes.
	maxPerPublish, notificationSize = 5000, 4 << 20
	// maxSetAside bounds the bytes that are kept of what can't be read.
	maxSetAside = 4 << 20
)

// perPublish keeps a server that heeds it from building a notification past its own limits. It leaves
// room for two values of each item, or one large tag would starve the small ones.
func (sub *subscription) perPublish() uint32 {
	return uint32(min(max(notificationSize/max(sub.Largest, 1), 2*sub.items, 1), maxPerPublish))
}

// noteSize takes the size of a value that is larger than any before it.
func (s *Stream) noteSize(sub *subscription, size int) {
	before := sub.perPublish()
	sub.Largest = 1 << bits.Len(uint(size))
	if sub.perPublish() != before {
		s.saveState()
		s.options.Stale()
	}
}

// keepPart stores a part of a notification that is too large for one commit. The cursor counts its
// values, so that they are passed over if the notification has to come again.
func (s *Stream) keepPart(ctx context.Context, sub *subscription, part *reader.Notification, message reader.Message) error {
	if err := s.takePart(ctx, sub, part, message); err != nil {
		return err
	}
	sub.stored = part.Count
	sub.ledger.Part(steadyMS())
	s.saveCursor()
	files := s.files // the rest is still to be read
	s.files = nil
	err := s.keep(ctx)
	s.files = files
	for _, file := range files {
		file.Forget()
	}
	return err
}

// hold keeps a response's file until the update that points into it is stored.
func (s *Stream) hold(reply session.Reply) {
	if reply.File != nil {
		s.files = append(s.files, reply.File)
	}
}

func (s *Stream) closeFiles() {
	for _, file := range s.files {
		file.Close()
	}
	s.files = nil
}

// setAside keeps a notification of which something can't be read or, if that is large, only that part.
func (s *Stream) setAside(message reader.Message, part []byte) {
	if len(message.Body) <= maxSetAside || part == nil {
		part = message.Body
	}
	s.update.Unreadable = append(s.update.Unreadable, bytes.Clone(part[:min(len(part), maxSetAside)]))
}
