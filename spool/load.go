package spool

import (
	"math/rand/v2"
	"slices"
)

// start opens the store and brings the writer's view to where it was.
func (s *Spool) start() error {
	if err := s.store.Open(); err != nil {
		return err
	}
	err := s.load()
	for tries := 0; s.store.Suspect() && tries < maxRepairs; tries++ {
		if err = s.store.Repair(); err == nil {
			err = s.load()
		}
	}
	if err != nil {
		return err
	}
	return s.repairing(func() error {
		if err := s.announceDamage(); err != nil {
			return err
		}
		return s.measure()
	})
}

// load reads the checkpoint and replays the batches after it.
func (s *Spool) load() error {
	if err := migrate(s.store); err != nil {
		return err
	}
	witness := s.store.Witness()
	s.reset(int(witness.Topics))
	// Other keys refer to topics and readers, and the batches after the checkpoint overrule them.
	for _, keys := range [][2]byte{{topicPrefix, topicPrefix + 1}, {marksPrefix, marksPrefix + 1}, {cursorPrefix, marksPrefix}, {gapPrefix, longPrefix}} {
		if err := s.store.Scan(keys[:1], keys[1:], s.loadKey); err != nil {
			return err
		}
		if keys[0] == marksPrefix && len(s.readers) == 0 {
			s.readers = []*Reader{s.newReader(MainReader, position{}, outboxMark{})}
		}
	}
	if err := s.replay(); err != nil {
		return err
	}
	s.values.publish(0)
	s.cursors.publish()
	s.topics.stored, s.room.unfreed = len(s.topics.rows), true
	s.outbox.synced, s.outbox.sent = s.outbox.last, s.readers[0].sent.ticket
	s.exposure = exposure{earlier: extent{witness.From, witness.Until, witness.From != 0 || witness.Until != 0}, boundary: s.values.head.batch}
	for _, r := range s.readers {
		r.skipEmptyBatches()
		first := stretch{following: s.now()}
		if err := r.walk(s.store, &first, s.values.head, func() bool { return true }, func(*Stored, uint64) {}); err != nil {
			return err
		}
		r.oldest = first.following
	}
	return nil
}

// reset makes the view that of an empty spool.
func (s *Spool) reset(topics int) {
	s.topics.reset(topics)
	s.id, s.readers, s.nextReader = rand.Uint32(), nil, 0 //nolint:gosec // the id is no secret
	s.values, s.latest, s.cursors, s.counts = valueLog{}, latestValues{}, newCursorTable(), topicCounts{}
	s.outbox = outbox{shelf: shelf{prefix: outboxPrefix}, refused: map[uint64]bool{}}
	s.aside = setAside{refused: shelf{prefix: refusedPrefix}, rejected: shelf{prefix: rejectedPrefix}, unreadable: shelf{prefix: unreadablePrefix}}
}

func (s *Spool) loadKey(key, value []byte) bool {
	f := fields(value)
	switch key[0] {
	case topicPrefix:
		s.topics.add(TopicID(keyNumber(key)), f.topic())
	case marksPrefix:
		s.loadMarks(f)
	case latestPrefix:
		s.loadLatest(TopicID(keyNumber(key)), f)
	case cursorPrefix:
		s.cursors.byName[string(key[1:])] = cursor{data: slices.Clone(value)}
	case spanPrefix:
		s.cursors.byName[string(key[1:])] = cursor{s.cursors.byName[string(key[1:])].data, claim{f.span(), s.values.checkpoint.batch}}
	case countPrefix:
		s.counts[string(key[1:])] = f.uint()
	case gapPrefix:
		if r := s.readerByID(keyNumber(key) / gapIDsPerReader); r != nil {
			r.gaps.entries = append(r.gaps.entries, &gapEntry{id: keyNumber(key), state: gapState(f.uint()), Gap: f.gap()})
		}
	case claimPrefix:
		if r := s.readerByID(keyNumber(key)); r != nil {
			*r.claims.of(string(key[numberKeySize:])) = readerClaim{passed: claim{f.span(), f.uint()}, before: f.span()}
		}
	case historyPrefix:
		for r := s.readerByID(keyNumber(key)); r != nil && len(f) > 0; {
			r.history.points = slices.Insert(r.history.points, len(r.history.points)-1, f.point())
		}
	}
	return true
}

func (s *Spool) loadLatest(id TopicID, f fields) {
	rows := s.topics.rows
	if !rows.known(id) {
		return
	}
	in, topic := rows[id].series, rows.topic(id)
	in.load(f)
	if in.batch == 0 {
		in.batch = s.values.migrated // or an earlier one
	}
	if in.topic == 0 && s.topics.find(topic.Location, topic.Contract, topic.Name) == id {
		in.topic = id // its name has had no other
	} else if !rows.known(in.topic) {
		in.topic = 0
	}
}

// replay reads to the end of the log rather than to the head mark, and moves
// that along: damage can leave older marks than batches.
func (s *Spool) replay() error {
	var (
		l, rows = &s.values, s.topics.snapshot()
		at      position
		h       header
		v       Stored
	)
	err := s.store.Scan(numberKey(logPrefix, l.checkpoint.batch+1), []byte{logPrefix + 1}, func(key, value []byte) bool {
		l.sinceCheckpoint += weight(key, value)
		at.batch = keyNumber(key)
		if len(key) != valueKeySize {
			h = decodeHeader(value)
			if at.values = h.before; h.cursor.Name != "" {
				s.cursors.set(h.cursor, at.batch)
			}
			return true
		}
		at.values++
		v.Epoch = h.stamp.epoch
		var retried bool
		if v.Data, retried = decodeValue(&v, v.Data[:0], key, value); !rows.known(v.Topic) {
			return true
		}
		in := rows[v.Topic].series
		if in.batch = at.batch; retried {
			s.latest.markDirty(in)
		} else {
			s.latest.remember(in, &v)
		}
		return true
	})
	if at.batch > l.head.batch {
		l.head = position{batch: at.batch, values: max(at.values, l.head.values+1)}
	}
	return err
}
