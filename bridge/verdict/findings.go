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

// rank orders findings. The first is the headline, so an outage that is going on comes before a loss that is over.
type rank int

const (
	rankProblem rank = iota
	rankOutage
	rankPastLoss
	rankWarning
)

func (l *list) add(level Level, title, detail string) {
	r := rankWarning
	if level == Problem {
		r = rankProblem
	}
	*l = append(*l, Finding{level, title, detail, r})
}

func (l *list) addOutage(title, detail string) {
	*l = append(*l, Finding{Warning, title, detail, rankOutage})
}

func (l *list) addLoss(title, detail string) {
	*l = append(*l, Finding{Problem, title, detail, rankPastLoss})
}

// roomTitle says "filling up" only of a spool that looks it. Time can be short in one that is nearly empty.
func roomTitle(spool status.Spool, hoursLeft *float64) string {
	if hoursLeft == nil || 2*spool.Bytes >= spool.MaxBytes {
		return "The spool is filling up"
	}
	return "The spool has " + Span(*hoursLeft*3600) + " of room left"
}

// addProblem takes one of the status's Problem fields, which is "" if all is well.
func (l *list) addProblem(title, problem string) {
	if problem != "" {
		l.add(Warning, title, problem)
	}
}

// findings puts, within a rank, the path of the values before the rest.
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
	l.exchange(s)
	slices.SortStableFunc(l, func(a, b Finding) int { return cmp.Compare(a.rank, b.rank) })
	return l
}

func (l *list) storing(s status.Status) {
	if !s.Collecting {
		l.add(Problem, "The bridge isn't collecting", cmp.Or(s.Spool.Problem, "It is starting or stopping. If this lasts, read its log."))
	} else if s.Spool.Problem != "" {
		l.add(Problem, "The spool has a problem", s.Spool.Problem)
	}
	l.addProblem(roomTitle(s.Spool, s.Spool.HoursLeft), s.Spool.Warning)
}

func (l *list) connections(s status.Status) {
	for _, source := range downSources(s) {
		title, detail := source.Name+" isn't connected", cmp.Or(source.Problem, "The bridge is connecting to it.")
		if holdLeft(s, source) <= 0 {
			l.add(Problem, title, detail)
		} else {
			l.addOutage(title, detail)
		}
	}
}

func (l *list) delivery(s status.Status) {
	if s.UNS.Unsafe != "" {
		l.add(Problem, "The broker can lose what it has confirmed", s.UNS.Unsafe)
	}
	if !s.Delivering {
		l.addOutage("Nothing is reaching the UNS", cmp.Or(s.UNS.Problem, "The bridge is connecting to the broker."))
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
		if n := recovered(s); n > 0 {
			detail += " The servers' history gave back " + Count(n, "value") + "."
		}
		if hasKafka(s) {
			detail += " See what the UNS lacks with: uabridge audit"
		}
		l.addLoss(lossTitle(s, gaps), detail)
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

// lossTitle claims no loss once history has given values back for every gap. It can't claim that none is left.
func lossTitle(s status.Status, gaps []status.Gap) string {
	for _, gap := range gaps {
		at := slices.IndexFunc(s.Sources, func(source status.Source) bool { return source.Name == gap.Source })
		if at < 0 || !slices.ContainsFunc(s.Sources[at].Backfill.Recovered, func(r status.Recovered) bool {
			return r.Values > 0 && r.Cause == gap.Cause && r.FromMS <= gap.FromMS && r.UntilMS >= gap.UntilMS &&
				(gap.Location == "" || r.Location == gap.Location)
		}) {
			return "Values were lost in the last hour"
		}
	}
	return "Gaps were filled from history, perhaps not wholly"
}

// recovered counts the values that came back in the time for which a gap is a finding.
func recovered(s status.Status) (values int64) {
	for _, source := range s.Sources {
		for _, r := range source.Backfill.Recovered {
			if ago(s, r.MS) <= recentSeconds {
				values += r.Values
			}
		}
	}
	return values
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
