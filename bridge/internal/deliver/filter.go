package deliver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// A filter chooses the tags of a destination, with their qualities. All else always goes. It has one user at a time.
type filter struct {
	to      config.Destination
	spool   *spool.Spool
	choices []choice // by TopicID
	// Of the values that were judged.
	contracts []string
	parents   map[uns.Topic]bool // the starts of the chosen ones' names, without a contract
}

type choice uint8

const (
	undecided choice = iota
	chosen
	passedOver
)

func newFilter(to config.Destination, sp *spool.Spool) *filter {
	f := &filter{to: to, spool: sp, contracts: []string{uns.ContractRaw}, parents: map[uns.Topic]bool{}}
	if to.Filters() {
		sp.EachLatest(func(t spool.Topic, latest spool.Latest) bool {
			if t.Kind == spool.KindValue {
				f.selects(latest.Topic, &t)
			}
			return true
		})
	}
	return f
}

func (f *filter) selects(id spool.TopicID, t *spool.Topic) bool {
	switch {
	case !f.to.Filters() || t.Kind > spool.KindQuality || t.Contract == uns.ContractRecovered:
		return true
	case t.Kind == spool.KindQuality:
		return f.selectsQuality(t)
	}
	if missing := int(id) + 1 - len(f.choices); missing > 0 {
		f.choices = append(f.choices, make([]choice, missing)...)
	}
	if f.choices[id] == undecided {
		f.choices[id] = f.judge(t)
	}
	return f.choices[id] == chosen
}

func (f *filter) judge(t *spool.Topic) choice {
	if !slices.Contains(f.contracts, t.Contract) {
		f.contracts = append(f.contracts, t.Contract)
	}
	if !f.to.Selects(uns.Topic{Location: t.Location, Contract: t.Contract, Name: t.Name}.String()) {
		return passedOver
	}
	for name := t.Name; strings.Contains(name, "."); {
		name = name[:strings.LastIndexByte(name, '.')]
		f.parents[uns.Topic{Location: t.Location, Name: name}] = true
	}
	return chosen
}

// selectsQuality has to find the tag, since a quality's topic lacks its contract. One that has no
// values under its own name is a structure, or has never been Good.
func (f *filter) selectsQuality(t *spool.Topic) bool {
	hasValues, mayBeChosen := false, f.parents[uns.Topic{Location: t.Location, Name: t.Name}]
	for _, contract := range f.contracts {
		_, exists := f.spool.Latest(t.Location, contract, t.Name)
		selected := f.to.Selects(uns.Topic{Location: t.Location, Contract: contract, Name: t.Name}.String())
		if exists && selected {
			return true
		}
		hasValues, mayBeChosen = hasValues || exists, mayBeChosen || selected
	}
	return !hasValues && mayBeChosen
}

// noteFilter treats a destination whose filter has changed as a new one: tags that it gains need
// their current values, and its complete spans don't hold for them.
func (r *run) noteFilter(ctx context.Context) error {
	var filter []byte
	if r.To.Filters() {
		filter = fmt.Append(nil, r.To.Include, r.To.Exclude)
	}
	key := "filter/" + r.To.Reader()
	stored, err := r.spool.State(key)
	if err != nil || bytes.Equal(stored, filter) {
		return err
	}
	if err = r.reader.Resend(ctx, spool.Resend{New: true}); err == nil {
		_, err = r.spool.Append(ctx, spool.Commit{State: map[string][]byte{key: filter}})
	}
	return err
}

// Selector returns a function that reports whether a destination gets a topic's messages.
func Selector(to config.Destination, sp *spool.Spool) func(spool.TopicID, *spool.Topic) bool {
	return newFilter(to, sp).selects
}

// Present is the present state of what a destination gets, for one that sends it ahead of its backlog.
// It has one user at a time.
type Present struct {
	of     *Deliverer
	filter *filter
}

// Present returns that of the destination which the Deliverer serves.
func (d *Deliverer) Present(to config.Destination) *Present {
	return &Present{d, newFilter(to, d.spool)}
}

// Current visits each topic's latest message, and of a location that was left only its status.
func (p *Present) Current(visit func(*uns.Outgoing)) {
	var m uns.Outgoing
	sp, locations := p.of.spool, p.of.settings.Load().locations
	sp.EachLatest(func(t spool.Topic, latest spool.Latest) bool {
		if !locations[t.Location] && t.Kind != spool.KindStatus || !p.filter.selects(latest.Topic, &t) {
			return true
		}
		if latest.Partial {
			latest, _ = sp.LatestOf(latest.Topic)
		}
		if !latest.Partial {
			SetValue(&m, &t, &latest.Stored, false)
			visit(&m)
		}
		return true
	})
}

// Behind returns for how long the oldest value has waited that isn't confirmed.
func (p *Present) Behind() time.Duration { return p.of.reader.Stats().OldestAge }
