package write

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
)

// maxLead is how far a sender's clock may be ahead of ours. A command from further on would make
// all that follow it look old.
const maxLead = 2 * time.Second

// command asks for a node to have a value.
type command struct {
	Topic string          `json:"topic"`
	MS    int64           `json:"ms"`
	Value json.RawMessage `json:"value"`
}

func parseCommand(topic string, payload []byte) (command, error) {
	fields, err := message.Parse(payload)
	if err != nil {
		return command{}, err
	}
	c := command{Topic: topic, Value: fields.Get("value")}
	if c.MS, err = strconv.ParseInt(string(fields.Get(message.Timestamp)), 10, 64); err != nil || c.MS <= 0 {
		return c, errors.New("it needs timestamp_ms, a whole number of milliseconds since 1970")
	}
	if c.Value == nil {
		return c, errors.New("it has no value")
	}
	return c, nil
}

// judge returns why c isn't applied now to a node that has the command of latestMS, or "" twice.
func (c command) judge(now time.Time, w config.Write, latestMS int64) (result, detail string) {
	outside := outsideLimits(w, c.Value)
	switch age := now.Sub(time.UnixMilli(c.MS)); {
	case c.MS == latestMS:
		return "repeat", "the node already has a command with this timestamp"
	case c.MS < latestMS:
		return "superseded", "the node has a newer command"
	case age > w.MaxAge:
		return "too_old", fmt.Sprintf("the command is %s old, and max_age is %s", age.Round(time.Millisecond), w.MaxAge)
	case age < -maxLead:
		return "from_future", fmt.Sprintf("the command is %s ahead of the bridge's clock: check both clocks", age.Abs().Round(time.Millisecond))
	case outside != "":
		return "refused", outside
	default:
		return "", ""
	}
}
