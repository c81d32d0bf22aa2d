package spool

const (
	// A batch is the unit of reading and of eviction, so it stays small.
	maxBatchValues = 4096
	maxBatchBytes  = 256 << 10
)

// A position lies after a batch, or a part of the way into the next.
type position struct {
	batch  uint64
	values uint64 // in all batches up to here
	part   uint64 // values of the next batch
}

func (p position) before(other position) bool {
	return p.batch < other.batch || p.batch == other.batch && p.part < other.part
}

func (p position) total() uint64 { return p.values + p.part }

// whole returns the start of the batch that p lies in.
func (p position) whole() position { return position{batch: p.batch, values: p.values} }

func earlier(a, b position) position {
	if b.before(a) {
		return b
	}
	return a
}

func later(a, b position) position {
	if a.before(b) {
		return b
	}
	return a
}

// valueLog numbers and writes the batches. Always trimmed ≤ checkpoint ≤ head,
// and each reader's mark lies from trimmed to head.
type valueLog struct {
	head       position // batches are numbered up to here
	checkpoint position // the stored cursors and latest values are those of here
	trimmed    position // up to here the log is deleted
	damaged    position // up to here a gap has announced what damage took
	migrated   uint64   // up to this batch, of format 1, events and statuses lie among the values
	overtaking uint64   // the last batch that overtakes

	synced           position
	syncedOvertaking uint64
	stored           int64 // values since Open
	sinceCheckpoint  int   // the log's weight

	open struct { // the batch that is being filled; its header is written last
		header
		is            bool
		values, bytes int
	}
}

// put adds a value to the open batch, or to a new one if its key wouldn't sort
// after the last one of its series.
func (l *valueLog) put(t *transaction, in *series, v *Stored, kind batchKind) {
	open := &l.open
	unordered := in.batch == l.head.batch && (v.Time <= in.batchTime || v.Topic != in.batchTopic)
	if !open.is || unordered || open.batchKind != kind || open.values >= maxBatchValues || open.bytes >= maxBatchBytes {
		l.startBatch(t, kind)
	}
	in.batch, in.batchTime, in.batchTopic = l.head.batch, v.Time, v.Topic
	t.key = appendValueKey(t.key[:0], l.head.batch, v.Topic, v.Time)
	t.value = appendValue(t.value[:0], v, kind.only != 0)
	l.set(t)
	open.values++
	open.bytes += len(v.Data)
	l.head.values++
}

func (l *valueLog) startBatch(t *transaction, kind batchKind) {
	l.endBatch(t)
	l.head.batch++
	l.open.header = header{before: l.head.values, stamp: t.stamp, batchKind: kind}
	l.open.is, l.open.values, l.open.bytes = true, 0, 0
	if kind.overtakes {
		l.overtaking = l.head.batch
		t.set(numberKey(overtakingPrefix, l.head.batch), nil)
	}
}

func (l *valueLog) endBatch(t *transaction) {
	if l.open.is {
		t.key = appendNumberKey(t.key[:0], logPrefix, l.head.batch)
		t.value = l.open.append(t.value[:0])
		l.set(t)
		l.open.is = false
	}
}

// endCommit ends the open batch. A cursor with a name goes into it, or into a batch of its own.
func (l *valueLog) endCommit(t *transaction, cursor Cursor) {
	if cursor.Name != "" && !l.open.is {
		l.startBatch(t, batchKind{})
	}
	l.open.cursor = cursor
	l.endBatch(t)
}

func (l *valueLog) set(t *transaction) {
	t.set(t.key, t.value)
	l.sinceCheckpoint += weight(t.key, t.value)
}

func (l *valueLog) publish(stored int64) {
	l.synced, l.syncedOvertaking = l.head, l.overtaking
	l.stored += stored
}

// weight is about what an entry takes in a memtable.
func weight(key, value []byte) int { return len(key) + len(value) + 44 }
