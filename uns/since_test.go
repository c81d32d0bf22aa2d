package uns_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

func TestAMessageThatArrivesWhileAConsumerFindsItsPlaceIsNotSkipped(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, uns.DefaultTopic))
	must(t, err)
	t.Cleanup(cluster.Close)
	o := uns.Options{Brokers: cluster.ListenAddrs()}

	// The broker holds the question that follows the one for a time, until the message is there.
	held, published, askedByTime := make(chan struct{}), make(chan struct{}), false
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if askedByTime {
			cluster.DropControl()
			close(held)
			cluster.SleepControl(func() { <-published })
		}
		list, _ := request.(*kmsg.ListOffsetsRequest)
		askedByTime = list.Topics[0].Partitions[0].Timestamp >= 0
		return nil, nil, false
	})
	var got unstest.Deliveries
	c := got.Consumer(o)
	c.FromStart, c.Since = false, time.Now()
	unstest.Run(t, c)
	<-held
	unstest.Publish(t, o, "a=meanwhile")
	close(published)

	got.WaitUntilReady(t)
	unstest.Publish(t, o, "a=later")
	got.WaitFor(t, "a=later")
	unstest.WantMessages(t, got.All(), "a=meanwhile", "a=later")
}
