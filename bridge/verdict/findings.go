package verdict

import (
	"cmp"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/status"
)

// configs/alerts.yml has the same three limits.
const (
	recentSeconds = 3600       // for which a gap is a finding
	behindSeconds = 300        // that the oldest value may wait while the broker is in reach
	expirySeconds = 30 * 86400 // of notice before a certificate ends
)

// proofSeconds is how long a connected source may give no evidence that it is complete.
const proofSeconds = 60

type list []Finding

func (l *list) add(level Level, title, detail string) { *l = append(*l, Finding{level, title, detail}) }

// addProblem takes one of the status's Problem fields, which is "" if all is well.
func (l *list) addProblem(title, problem string) {
	if problem != "" {
		l.add(Warning, title, problem)
	}
}

// findings puts problems before warnings, and among those the path of the values before the rest.
func findings(s status.Status) []Finding {
	l := list{}
	l.storing(s)
	l.connections(s)
	l.delivery(s)
	l.losses(s)
	for _, d := range Further(s) {
		l.destination(s, d)
	}
	l.addProblem("The changed configuration was refused", s.Config.Problem)
	for _, source := range s.Sources {
		l.source(s, source)
	}
	l.exchange(s.Exchange)
	rank := map[Level]int{Problem: 0, Warning: 1}
	slices.SortStableFunc(l, func(a, b Finding) int { return rank[a.Level] - rank[b.Level] })
	return l
}

func (l *list) storing(s status.Status) {
	if !s.Collecting {
		l.add(Problem, "The bridge isn't collecting", cmp.Or(s.Spool.Problem, "It is starting or stopping. If this lasts, read its log."))
	} else if s.Spool.Problem != "" {
		l.add(Problem, "The spool has a problem", s.Spool.Problem)
	}
	l.addProblem("The spool is filling up", s.Spool.Warning)
}

func (l *list) connections(s status.Status) {
	for _, source := range downSources(s) {
		level := Warning
		if holdLeft(s, source) <= 0 {
			level = Problem
		}
		l.add(level, source.Name+" isn't connected", cmp.Or(source.Problem, "The bridge is connecting to it."))
	}
}

func (l *list) delivery(s status.Status) {
	if s.UNS.Unsafe != "" {
		l.add(Problem, "The broker can lose what it has confirmed", s.UNS.Unsafe)
	}
	if !s.Delivering {
		l.add(Warning, "Nothing is reaching the UNS", cmp.Or(s.UNS.Problem, "The bridge is connecting to the broker."))
		return
	}
	l.addProblem("The UNS has a problem", s.UNS.Problem)
	if s.Spool.OldestAgeSeconds >= behindSeconds {
		l.add(Warning, "The UNS is "+Span(s.Spool.OldestAgeSeconds)+" behind", catchUp(s.Spool.CatchUpSeconds))
	}
}

func (l *list) losses(s status.Status) {
	if gaps := recent(s, s.Gaps); len(gaps) > 0 {
		detail := causesOf(gaps) + "."
		if hasKafka(s) {
			detail += " See what the UNS lacks with: uabridge audit"
		}
		l.add(Problem, "Values were lost in the last hour", detail)
	}
	if n := s.Spool.Rejected; n > 0 {
		l.add(Warning, "The broker rejected "+Count(n, "message"),
			"They are set aside on disk, and the log says why. Fix that, then run: uabridge spool retry")
	}
	if n := s.Spool.Unreadable; n > 0 {
		l.add(Warning, Count(n, "notification")+" couldn't be decoded",
			"The bytes are set aside on disk, and the log names the source. See them with `uabridge spool export`, and then run: uabridge spool clear")
	}
}

func (l *list) source(s status.Status, source status.Source) {
	if source.Connected {
		l.addProblem(source.Name+" has a problem", source.Problem)
	}
	if source.Connected && proofOverdue(s, source) {
		l.add(Warning, source.Name+" isn't proven complete", "It is connected, but its server has sent nothing for "+
			Span(ago(s, max(source.ProvenMS, source.SinceMS)))+" that shows that no value is missing. Check the server's load, and read the log.")
	}
	if len(source.TagProblems) > 0 {
		l.add(Warning, source.Name+" has tags that can't be collected", strings.Join(source.TagProblems, "\n"))
	}
	if source.CertificateExpiryMS == 0 {
		return
	}
	renew := "Renew it on the server, then run: uabridge trust accept " + source.Name
	switch left := -ago(s, source.CertificateExpiryMS); {
	case left <= 0:
		l.add(Warning, "The certificate of "+source.Name+" has expired", renew)
	case left < expirySeconds:
		l.add(Warning, "The certificate of "+source.Name+" expires in "+Span(left), renew)
	}
}
