package spool

import "context"

// State returns the synced value of a key, or nil.
func (s *Spool) State(key string) ([]byte, error) {
	lower, upper := textKey(statePrefix, key), textKey(statePrefix, key+"\x00")
	items, err := s.page(context.Background(), lower, upper)
	if err == nil {
		err = s.awaitSynced(lower, upper)
	}
	if err != nil || len(items) == 0 {
		return nil, err
	}
	return items[0].value, nil
}

// EachState visits the keys that start with prefix, in order, until visit
// returns an error. visit may keep the value, and may call Append.
func (s *Spool) EachState(prefix string, visit func(key string, value []byte) error) error {
	upper := textKey(statePrefix, prefix)
	for upper[len(upper)-1] == 0xff {
		upper = upper[:len(upper)-1]
	}
	upper[len(upper)-1]++
	return s.eachItem(textKey(statePrefix, prefix), upper, func(it item) error {
		return visit(string(it.key[1:]), it.value)
	})
}
