package uns

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns/internal/cluster"
)

// commit stores each partition's place with the group, unless none has moved. It has one caller
// at a time: keepCommitting, and after that the end of the assignment.
func (a *assignment) commit(ctx context.Context) error {
	places := a.places()
	reached := map[int32]int64{}
	commits := map[int32]kgo.EpochOffset{}
	for partition, at := range places {
		reached[partition] = at.offset
		commits[partition] = kgo.EpochOffset{Epoch: -1, Offset: at.offset}
	}
	if a.committed != nil && maps.Equal(reached, a.committed) {
		return nil
	}
	var failure error
	a.client.CommitOffsetsSync(withPlaces(ctx, places),
		map[string]map[int32]kgo.EpochOffset{a.member.topic(): commits},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if failure = err; err == nil {
				failure = commitRefusal(response)
			}
		})
	if failure != nil {
		return failure
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committed = reached
	return nil
}

// withPlaces makes a commit carry the places as its metadata.
func withPlaces(ctx context.Context, places map[int32]place) context.Context {
	return kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				metadata, err := json.Marshal(places[p.Partition])
				if err != nil {
					return err
				}
				topic.Partitions[i].Metadata = new(string(metadata))
			}
		}
		return nil
	})
}

func commitRefusal(response *kmsg.OffsetCommitResponse) (err error) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// keepCommitting commits at once when a message was handled, and now and then for those passed over.
func (a *assignment) keepCommitting() {
	const pause = 20 * time.Millisecond // lets a burst of messages share one commit
	for {
		err := a.commit(a.ctx)
		if a.ctx.Err() != nil {
			return
		}
		a.mu.Lock()
		a.commitError = err
		a.mu.Unlock()
		a.member.report(a)
		_ = cluster.Sleep(a.ctx, pause) // the select sees the end
		select {
		case <-a.moved:
		case <-time.After(probeInterval):
		case <-a.ctx.Done():
			return
		}
	}
}

func (a *assignment) places() map[int32]place {
	a.mu.Lock()
	defer a.mu.Unlock()
	places := make(map[int32]place, len(a.marks))
	for partition, mark := range a.marks {
		at := mark.place()
		at.Numbers = mark.numbers.encode()
		places[partition] = at
	}
	return places
}

// fetched returns the places after the last messages that were admitted.
func (a *assignment) fetched() map[int32]place {
	a.mu.Lock()
	defer a.mu.Unlock()
	places := make(map[int32]place, len(a.marks))
	for partition, mark := range a.marks {
		places[partition] = mark.fetched
	}
	return places
}
