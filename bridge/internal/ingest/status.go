package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// shownBytes is how much of a value the status shows.
const shownBytes = 64

// counts are what ingest has done.
type counts struct {
	stored, repeats, shifted, jumpedBack int64
	proven                               bool // the complete mark has moved
}

// count notes a commit for the status, and says in the log when the server's clock starts to jump.
func (in *Ingest) count(c counts) {
	now, total := time.Now(), &in.status
	in.values.Add(int(c.stored))
	total.Repeats, total.Shifted, total.JumpedBack = total.Repeats+c.repeats, total.Shifted+c.shifted, total.JumpedBack+c.jumpedBack
	if c.stored > 0 {
		total.LastValueMS = now.UnixMilli()
	}
	if c.proven {
		total.ProvenMS = now.UnixMilli()
	}
	if c.jumpedBack > 0 {
		if now.Sub(in.jumped) > time.Hour {
			in.log.Warn().Int64("values", c.jumpedBack).Msg("the server's clock jumped back: values whose times were used before are shifted")
		}
		in.jumped = now
	}
}

// Announce stores _status.connected at each of the source's locations where that is a change. A
// machine is connected only once it has been found.
func (in *Ingest) Announce(ctx context.Context, connected bool) error {
	c := &commit{}
	return in.store(ctx, c, func() error {
		for _, location := range in.settings.Locations {
			present, isMachine := in.present[location]
			if connected && !isMachine && location != in.settings.Site+"."+in.name {
				continue
			}
			data := []byte(strconv.FormatBool(connected && (present || !isMachine)))
			topic := spool.Topic{Location: location, Source: in.name, Contract: uns.ContractStatus, Name: "connected", Kind: spool.KindStatus}
			t, latest := in.loadTrack(topic)
			t.topic, t.timedByUs = in.spool.Register(topic), true
			if string(latest) != string(data) {
				in.addEntry(c, &t, time.Now().UnixMilli(), data)
			}
			in.unloadTrack(&t)
		}
		return nil
	})
}

// Want takes the tags that the status lists, and for those that are held back the reason. present
// says of each machine's location whether the server has it. It sets the items' Known, LastMS and Hash.
func (in *Ingest) Want(ctx context.Context, items []opcua.Item, held map[string]string, present map[string]bool) error {
	if err := in.load(ctx); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, t := range in.wanted {
		t.listed = false
	}
	in.wanted, in.held, in.present = make([]*tag, len(items)), held, present
	defer in.work.Want(items) // once it can shape them
	clear(in.shapers)
	for i := range items {
		t := in.tagByKey(&items[i])
		if t.node == items[i].Node && t.label != items[i].Label {
			in.relabel(t, &items[i])
		}
		in.wanted[i], t.listed = t, true
		items[i].Known, items[i].LastMS, items[i].Hash = in.wasWatched(t), t.newest+t.lag, t.hash
	}
	slices.SortFunc(in.wanted, func(a, b *tag) int {
		return cmp.Or(strings.Compare(a.location, b.location), strings.Compare(a.name, b.name))
	})
	return nil
}

// Describe fills in ingest's part of a source's status.
func (in *Ingest) Describe(st *status.Source) {
	in.mu.Lock()
	defer in.mu.Unlock()
	total := &in.status
	st.Repeats, st.Shifted, st.JumpedBack, st.LastValueMS, st.ProvenMS = total.Repeats, total.Shifted, total.JumpedBack, total.LastValueMS, total.ProvenMS
	st.Values, st.ValuesPerSecond = in.values.Read()
	in.work.Describe(st)
	st.Backfill.LimitSeconds = in.settings.Backfill.Seconds()
	if st.JumpedBack > 0 && time.Since(in.jumped) < 24*time.Hour {
		st.Warnings = append(st.Warnings, fmt.Sprintf("the server's clock jumped back: %d values are older than the ones before them", st.JumpedBack))
	} else if st.Shifted >= 100 && st.Shifted*20 >= st.Values && !in.settings.ServerTime {
		st.Warnings = append(st.Warnings, fmt.Sprintf("%d values shared a timestamp with the one before and were shifted: try `timestamp: server`", st.Shifted))
	}
	if in.overTopicLimit() {
		st.TagProblems = append(st.TagProblems, problemTopicLimit)
	}
	for _, t := range in.wanted {
		if !isGood(t.quality) || in.held[t.key] != "" {
			st.BadTags++
		}
		if t.leaves == nil || len(t.leaves.byName) == 0 {
			in.countNotGood(st, t, &t.series)
			continue
		}
		for _, leaf := range t.leaves.byName {
			in.countNotGood(st, t, leaf)
		}
	}
}

func (in *Ingest) countNotGood(st *status.Source, t *tag, s *series) {
	if in.notGood(t, s) {
		st.NotGood++
	}
}

// notGood decides for the count and for the filter, so that they agree.
func (in *Ingest) notGood(t *tag, s *series) bool {
	return !isGood(t.quality) || !isGood(s.quality) || in.held[t.key] != ""
}

// isGood holds for GoodLocalOverride and its like, too.
func isGood(quality string) bool { return strings.HasPrefix(quality, good) }

// Tags adds the source's tags that match to page.Total, and to the page those that fall on it.
func (in *Ingest) Tags(query status.TagQuery, page *status.TagPage) {
	in.mu.Lock()
	defer in.mu.Unlock()
	search := parseSearch(query.Search)
	add := func(row func() status.Tag) {
		page.Total++
		if page.Total > query.Offset && len(page.Tags) < query.Limit {
			page.Tags = append(page.Tags, row())
		}
	}
	if in.wanted == nil && !query.Bad {
		for _, stored := range in.storedTags(search) {
			add(func() status.Tag { return stored })
		}
	}
	for _, t := range in.wanted {
		for _, s := range t.rows() {
			if (!query.Bad || in.notGood(t, s)) && (search == nil || search.finds(in.topic(t, s.name), t.title(s), t.node.String())) {
				add(func() status.Tag { return in.row(t, s) })
			}
		}
	}
}

// storedTags stands in until the server has been asked for its tags, with the last values that the spool has.
func (in *Ingest) storedTags(search search) (found []status.Tag) {
	in.spool.EachLatest(func(topic spool.Topic, latest spool.Latest) bool {
		if topic.Source != in.name || topic.Kind != spool.KindValue {
			return true
		}
		title := topic.Name
		if machine := strings.TrimPrefix(topic.Location, in.settings.Site+"."); machine != in.name {
			title = machine + "/" + title
		}
		if search.finds(topic, title, topic.Node) {
			found = append(found, status.Tag{
				Source: in.name, Name: title, Node: topic.Node, Unit: topic.Unit, Value: shownValue(latest), TimestampMS: latest.Original,
			})
		}
		return true
	})
	slices.SortFunc(found, func(a, b status.Tag) int { return strings.Compare(a.Name, b.Name) })
	return found
}

func shownValue(latest spool.Latest) string {
	value, _ := entry.Split(latest.Data, nil)
	return string(value[:min(len(value), shownBytes)])
}

// rows returns the tag's leaves by name, or else the tag itself.
func (t *tag) rows() []*series {
	all := t.allLeaves()
	if all == nil {
		return []*series{&t.series}
	}
	slices.SortFunc(all, func(a, b *series) int { return strings.Compare(a.name, b.name) })
	return all
}

// title is what the status calls the tag or a leaf of it.
func (t *tag) title(s *series) string { return tags.Title(t.key) + s.name[len(t.name):] }

func (in *Ingest) row(t *tag, s *series) status.Tag {
	quality := s.quality
	if !isGood(t.quality) {
		quality = t.quality
	}
	latest, _ := in.spool.LatestOf(s.stored)
	return status.Tag{
		Source: in.name, Name: t.title(s), Node: t.node.String(), Unit: tags.ParseLabel(t.label).Unit,
		Value: shownValue(latest), TimestampMS: latest.Original, Quality: quality, Problem: in.held[t.key],
	}
}
