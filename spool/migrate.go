package spool

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/uabridge/uabridge/spool/internal/store"
)

// The keys that only format 1 has. All its other records are valid in format 2,
// which adds fields at their ends.
const (
	oldMarksPrefix   = 'b'
	oldGapTimePrefix = 'h'
	oldTopicPrefix   = 'n'
)

// migrate replaces the keys of format 1, if there are any, in one commit. It
// reads no values, so its time follows the number of topics alone.
func migrate(st *store.Store) error {
	t := &transaction{batch: st.NewBatch()}
	defer func() { _ = t.batch.Close() }()
	var (
		marks       fields
		migrated    bool
		gapTime     int64
		firstTicket uint64
	)
	visit := func(key, value []byte) bool {
		f := fields(value)
		switch key[0] {
		case marksPrefix: // damage has brought old keys back
			migrated = true
			return false
		case outboxPrefix:
			firstTicket = keyNumber(key)
			return false
		case oldMarksPrefix:
			marks = append(marks, f...)
		case oldGapTimePrefix:
			gapTime = max(gapTime, f.int())
		case oldTopicPrefix:
			t.set(numberKey(topicPrefix, keyNumber(key)), record(nil).topic(oldTopic(f)))
		}
		t.delete(key)
		return true
	}
	for _, prefix := range []byte{marksPrefix, oldMarksPrefix, oldGapTimePrefix, oldTopicPrefix, outboxPrefix} {
		if err := st.Scan([]byte{prefix}, []byte{prefix + 1}, visit); err != nil {
			return err
		}
	}
	if t.batch.Empty() {
		return nil
	}
	if marks != nil && !migrated {
		t.set([]byte{marksPrefix}, oldMarks(marks, firstTicket, gapTime))
	}
	if err := st.Commit(t.batch, st.Witness()); err != nil {
		return fmt.Errorf("convert the spool to format 2: %w", err)
	}
	return nil
}

// oldMarks makes format 1's one reader the main reader.
func oldMarks(f fields, firstTicket uint64, gapTime int64) record {
	var (
		s         = &Spool{id: rand.Uint32()} //nolint:gosec // the id is no secret
		l, o      = &s.values, &s.outbox
		confirmed position
	)
	for _, p := range []*position{&l.head, &confirmed, &l.checkpoint, &l.trimmed, &l.damaged} {
		p.batch, p.values = f.uint(), f.uint()
	}
	for _, sh := range s.shelves() {
		sh.last, sh.count, sh.bytes = f.uint(), f.uint(), f.uint()
	}
	l.migrated, o.pushed, o.trimmed.ticket = l.head.batch, o.bytes, o.last
	if firstTicket > 0 {
		o.trimmed.ticket = firstTicket - 1
	}
	r := s.newReader(MainReader, confirmed, o.trimmed)
	r.gaps.sealedTime, r.rejected = gapTime, s.aside.refused.count+s.aside.rejected.count
	s.readers = []*Reader{r}
	return s.appendMarks(nil)
}

func oldTopic(f fields) Topic {
	t := Topic{Source: f.text()}
	t.Location, t.Contract, t.Name = splitTopic(f.text())
	headers := fields(f.bytes())
	t.Node, t.Type, t.Unit = headers.text(), headers.text(), headers.text()
	switch {
	case t.Contract == "_quality" && t.Node == "":
		t.Kind = KindQuality
	case t.Contract == "_status" && t.Node == "":
		t.Kind = KindStatus
	case t.Contract == "_event":
		t.Kind = KindEvent
	}
	return t
}

// splitTopic takes apart a whole topic, as messages have and format 1's values had.
// The name is empty if it has another form.
func splitTopic(topic string) (location, contract, name string) {
	location, rest, _ := strings.Cut(strings.TrimPrefix(topic, "umh.v1."), "._")
	contract, name, _ = strings.Cut(rest, ".")
	return location, "_" + contract, name
}
