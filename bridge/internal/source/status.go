package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/entry"
	"github.com/uabridge/uabridge/bridge/internal/guarantee"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
)

// Status describes the source.
func (s *Source) Status() status.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, st := time.Now(), s.status
	st.Name, st.Endpoint, st.Resumed, st.Tags = s.name, s.config.Endpoint, s.report.Resumed, s.report.Items
	st.Values, st.ValuesPerSecond = s.values.Read()
	st.Warnings, st.TagProblems = s.timestampWarnings(&st), []string{}
	if s.report.Subscriptions > 0 && (s.report.Settled || s.report.Items > 0) {
		st.Guarantee = new(guarantee.Of(s.report))
	}
	if s.client != nil {
		describeSession(&st, s.client, now)
	}
	for _, problem := range s.problems[:min(len(s.problems), shownProblems)] {
		st.TagProblems = append(st.TagProblems, problem.String())
	}
	if s.crowded() {
		st.TagProblems = slices.Insert(st.TagProblems, 0, problemCrowded)
	}
	st.TagProblems = append(st.TagProblems, refusals(s.report, s.held)...)
	st.TagProblems = st.TagProblems[:min(len(st.TagProblems), shownProblems)]
	for _, t := range s.sorted {
		if t.quality != good || s.held[t.key] != "" {
			st.BadTags++
		}
	}
	st.BadTags = max(st.BadTags, len(s.problems)) // a missing node with no name is no tag yet
	return st
}

func describeSession(st *status.Source, client *opcua.Client, now time.Time) {
	info, server := client.Info(), client.Server()
	st.Product, st.SkewSeconds = cmp.Or(server.Product, info.ServerName), server.Skew.Seconds()
	if st.Security = info.Policy; info.Mode != info.Policy {
		st.Security += ", " + info.Mode
	}
	if !info.CertificateExpiry.IsZero() {
		st.CertificateExpiryMS = info.CertificateExpiry.UnixMilli()
	}
	st.Warnings = append(st.Warnings, info.Warnings(now)...)
	if server.Skew.Abs() > time.Minute {
		st.Warnings = append(st.Warnings, fmt.Sprintf("the server's clock is %s off ours, and values carry its time: set up NTP on both",
			server.Skew.Abs().Round(time.Second)))
	}
}

func (s *Source) timestampWarnings(st *status.Source) []string {
	warnings := []string{}
	if st.Shifted >= 100 && st.Shifted*20 >= st.Values && !s.config.ServerTime {
		warnings = append(warnings, fmt.Sprintf("%d values shared a timestamp with the one before and were shifted: try `timestamp: server`", st.Shifted))
	}
	if st.JumpedBack > 0 && time.Since(s.jumped) < 24*time.Hour {
		warnings = append(warnings, fmt.Sprintf("the server's clock jumped back: %d values are older than the ones before them", st.JumpedBack))
	}
	return warnings
}

// refusals returns a line for each status with which the server refused items, and names some of them.
func refusals(report opcua.Report, held map[string]string) []string {
	byStatus := map[opcua.Status][]string{}
	for _, refusal := range report.Refused {
		if held[refusal.Key] == "" {
			byStatus[refusal.Status] = append(byStatus[refusal.Status], tags.Name(refusal.Key))
		}
	}
	var lines []string
	for _, status := range slices.Sorted(maps.Keys(byStatus)) {
		names := byStatus[status]
		line := fmt.Sprintf("the server refuses to watch %d tags with %s: %s", len(names), status, strings.Join(names[:min(len(names), 10)], ", "))
		if len(names) > 10 {
			line += ", and more that the status page lists"
		}
		lines = append(lines, line)
	}
	return lines
}

// Tags adds the source's tags that match to page.Total, and to the page those that fall on it.
func (s *Source) Tags(query status.TagQuery, page *status.TagPage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	search := strings.ToLower(query.Search)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), search) }
	all := has(s.name)
	for _, t := range s.sorted {
		for _, series := range t.rows() {
			quality := series.quality
			if t.quality != good {
				quality = t.quality
			}
			if query.Bad && quality == good || !all && !has(tags.Name(series.key)) && !has(t.node.String()) {
				continue
			}
			if page.Total++; page.Total > query.Offset && len(page.Tags) < query.Limit {
				page.Tags = append(page.Tags, s.row(t, series, quality))
			}
		}
	}
}

// rows returns a structure's leaves by name, or else the tag itself.
func (t *tag) rows() []*series {
	if t.leaves == nil {
		return []*series{&t.series}
	}
	return slices.SortedFunc(maps.Values(t.leaves), func(a, b *series) int { return strings.Compare(a.key, b.key) })
}

func (s *Source) row(t *tag, series *series, quality string) status.Tag {
	ms, data, _ := s.latest(series.key)
	value, _ := entry.Split(data, nil)
	return status.Tag{
		Source: s.name, Name: tags.Name(series.key), Node: t.node.String(), Unit: tags.ParseLabel(t.label).Unit,
		Value: string(value[:min(len(value), 64)]), TimestampMS: ms, Quality: quality, Problem: s.held[t.key],
	}
}
