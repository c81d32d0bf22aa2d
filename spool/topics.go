package spool

import "sync"

// topicOverhead is about what a topic takes in memory besides its texts.
const topicOverhead = 256

// topicTable gives topics their ids. Its rows never change, so a copy of the
// slice can be read without the lock.
type topicTable struct {
	mu     sync.RWMutex
	rows   topicRows                    // by id; without a series where the id is unknown
	byName map[group]map[string]TopicID // the newest id of each name
	common map[Topic]*Topic
	bytes  map[string]int64 // by source
	stored int              // rows that are on disk; the writer's
}

type group struct{ location, contract string }

type topicRow struct {
	common                  *Topic // the parts that many topics share
	name, node, description string
	series                  *series
	older                   TopicID // the same name with other parts
	kind                    Kind
}

type topicRows []topicRow

// Register returns a topic's id. It does no I/O: the topic becomes durable with
// the next commit. A known name with another Source, Type, Unit, Node or
// Description gets a new id, so that the backlog keeps its headers.
func (s *Spool) Register(topic Topic) TopicID {
	t := &s.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := t.byName[group{topic.Location, topic.Contract}][topic.Name]; id != 0; id = t.rows[id].older {
		if t.rows.topic(id) == topic {
			return id
		}
	}
	id := TopicID(len(t.rows))
	t.add(id, topic)
	return id
}

// Topic returns the topic of an id, or the zero Topic for an unknown one.
func (s *Spool) Topic(id TopicID) Topic { return s.topics.snapshot().topic(id) }

// TopicBytes returns about how much memory a source's topics take. It never falls.
func (s *Spool) TopicBytes(source string) int64 {
	s.topics.mu.RLock()
	defer s.topics.mu.RUnlock()
	return s.topics.bytes[source]
}

func (t *topicTable) find(location, contract, name string) TopicID {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[group{location, contract}][name]
}

// reset empties the table, and keeps ids below reserved from being given out.
func (t *topicTable) reset(reserved int) {
	t.rows, t.byName = make(topicRows, max(reserved, 1)), map[group]map[string]TopicID{}
	t.common, t.bytes = map[Topic]*Topic{}, map[string]int64{}
}

func (t *topicTable) add(id TopicID, topic Topic) {
	row := topicRow{name: topic.Name, node: topic.Node, description: topic.Description, kind: topic.Kind}
	topic.Name, topic.Node, topic.Description = "", "", ""
	if row.common = t.common[topic]; row.common == nil {
		row.common = new(topic)
		t.common[topic] = row.common
		t.bytes[topic.Source] += int64(topicOverhead + len(topic.Location) + len(topic.Type) + len(topic.Unit))
	}
	in := group{topic.Location, topic.Contract}
	if t.byName[in] == nil {
		t.byName[in] = map[string]TopicID{}
	}
	row.older = t.byName[in][row.name]
	if row.series = t.rows[row.older].series; row.series == nil {
		row.series = &series{id: id}
	}
	for len(t.rows) <= int(id) {
		t.rows = append(t.rows, topicRow{})
	}
	t.rows[id], t.byName[in][row.name] = row, id
	t.bytes[topic.Source] += int64(topicOverhead + len(row.name) + len(row.node) + len(row.description))
}

// putNew stores the topics that aren't yet, and returns how many ids were given out.
func (t *topicTable) putNew(tx *transaction) uint32 {
	rows := t.snapshot()
	for ; t.stored < len(rows); t.stored++ {
		if id := TopicID(t.stored); rows.known(id) {
			tx.value = record(tx.value[:0]).topic(rows.topic(id))
			tx.set(numberKey(topicPrefix, uint64(id)), tx.value)
		}
	}
	return uint32(len(rows))
}

func (t *topicTable) snapshot() topicRows {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.rows
}

func (rows topicRows) known(id TopicID) bool {
	return uint64(id) < uint64(len(rows)) && rows[id].series != nil
}

// topic is zero for one that damage took.
func (rows topicRows) topic(id TopicID) Topic {
	if !rows.known(id) {
		return Topic{}
	}
	row := &rows[id]
	topic := *row.common
	topic.Name, topic.Node, topic.Description = row.name, row.node, row.description
	return topic
}

// A place is whom a gap concerns. The zero place is everybody.
type place struct{ location, source string }

func (rows topicRows) place(id TopicID) place {
	if !rows.known(id) {
		return place{}
	}
	return place{rows[id].common.Location, rows[id].common.Source}
}
