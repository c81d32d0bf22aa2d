package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	st.Warnings, st.TagProblems = []string{}, []string{}
	s.ingest.Describe(&st)
	if s.report.Settled || s.report.Subscriptions > 0 && s.report.Items > 0 {
		_, polling := s.report.Polled()
		st.Guarantee, st.IntervalMS = new(guarantee.Of(s.report)), max(s.report.Sampling, polling).Milliseconds()
		st.Guarantee.Sentence += guarantee.History(st.Backfill.Tags, st.Tags, s.config)
		st.Warnings = append(st.Warnings, guarantee.Warnings(s.report, s.config)...)
	}
	if s.client != nil {
		describeSession(&st, s.client, now)
	}
	for _, problem := range s.problems[:min(len(s.problems), shownProblems)] {
		st.TagProblems = append(st.TagProblems, problem.String())
	}
	st.TagProblems = append(st.TagProblems, refusals(s.report, s.held)...)
	st.TagProblems = st.TagProblems[:min(len(st.TagProblems), shownProblems)]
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

// refusals returns a line for each status with which the server refused items, and names some of them.
func refusals(report opcua.Report, held map[string]string) []string {
	byStatus := map[opcua.Status][]string{}
	for _, refusal := range report.Refused {
		if held[refusal.Key] == "" {
			byStatus[refusal.Status] = append(byStatus[refusal.Status], tags.Title(refusal.Key))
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
func (s *Source) Tags(query status.TagQuery, page *status.TagPage) { s.ingest.Tags(query, page) }
