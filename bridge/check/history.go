package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/guarantee"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/opcua"
)

const (
	// historySamples is how many tags' histories are tried, and how many are named.
	historySamples = 10
	historyWait    = 15 * time.Second
)

// tryHistory says which tags have a history, and reads the oldest value of some.
func (s *source) tryHistory(ctx context.Context, client *opcua.Client) {
	var with, without []opcua.Item
	for _, item := range s.items {
		if tags.HasHistory(item.Label) {
			with = append(with, item)
		} else if item.Fields == nil {
			without = append(without, item)
		}
	}
	if with == nil {
		if s.cfg.Backfill > 0 && !s.cfg.ServerTime && without != nil {
			s.add(Note, "no tag has a history on the server, so a gap can't be filled from it")
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, historyWait)
	defer cancel()
	var ages []time.Duration
	tried := min(len(with), historySamples)
	for i := range tried {
		item := with[i*len(with)/tried]
		oldestMS, err := client.OldestMS(ctx, item.Node)
		if err != nil {
			s.addAt(Warning, s.lines[item.Key], "%s has a history, but it can't be had (%v): let the user read history on the server, "+
				"or write `backfill: 0s`", tags.Title(item.Key), err)
			return
		}
		if oldestMS != 0 {
			ages = append(ages, max(time.Since(time.UnixMilli(oldestMS))+client.Server().Skew, 0))
		}
	}
	if ages == nil {
		s.add(Warning, "%s with a history, but it is empty for those that were tried: switch on its recording on the server", count(len(with), "tag"))
		return
	}
	s.withHistory = len(with)
	s.add(OK, "%s with a history (%s), which %s", count(len(with), "tag"), whichTags(with, without), reach(ages, len(with)))
}

// whichTags names the shorter list.
func whichTags(with, without []opcua.Item) string {
	text, named := "", with
	switch {
	case len(without) == 0:
		return "all"
	case len(without) < len(with):
		text, named = "all but ", without
	}
	var names []string
	for _, item := range named[:min(len(named), historySamples)] {
		names = append(names, tags.Title(item.Key))
	}
	if text += strings.Join(names, ", "); len(named) > len(names) {
		text += fmt.Sprintf(" and %d more", len(named)-len(names))
	}
	return text
}

func reach(ages []time.Duration, all int) string {
	text, most := verdict.Span(slices.Min(ages).Seconds()), verdict.Span(slices.Max(ages).Seconds())
	if most != text {
		text += " to " + most
	}
	if len(ages) < all {
		text += fmt.Sprintf(" for %d of them", len(ages))
	}
	return "goes back " + text
}

func (s *source) addHistoryToGuarantee() {
	if s.Guarantee != nil {
		s.Guarantee.Sentence += guarantee.History(s.withHistory, len(s.items), s.cfg)
	}
}
