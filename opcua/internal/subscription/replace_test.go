package subscription

import (
	"testing"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/reader"
)

// node-opcua says again on each new connection that an item's node is gone, with the present time.
func TestAnItemWhoseNodeIsGoneHidesNoValueOfTheOneThatReplacesIt(t *testing.T) {
	s := &Stream{rows: map[uint32]*row{}, current: map[string]*row{}, messages: 1}
	s.add(&row{handle: 1})
	s.add(&row{handle: 2})
	kept := s.mergeReplaced([]Sample{
		{Value: &reader.Value{Handle: 2, ServerMS: 10}},
		{Value: &reader.Value{Handle: 1, ServerMS: 20, Status: reader.Status(ua.StatusBadNodeIDInvalid)}},
	})
	if last := kept[len(kept)-1].Value; last.Handle != 2 {
		t.Errorf("the last sample is %+v", last)
	}
}
