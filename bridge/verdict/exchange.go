package verdict

import (
	"fmt"
	"strings"

	"github.com/uabridge/uabridge/bridge/status"
)

// waitSeconds is how long a message may be pending before that is a finding.
const waitSeconds = 30

func (l *list) exchange(s status.Status) {
	x := s.Exchange
	if strings.Contains(x.Problem, "broker ") && !s.Delivering { // one fault, whose cause is given once
		x.Problem = "They go on when the broker is back."
	}
	l.addProblem("Handshakes, writes and calls are held up", x.Problem)
	for _, flow := range x.Flows {
		name := fmt.Sprintf("The %s %s", flow.Kind, FlowName(flow.Source, flow.Name))
		l.addProblem(name+" isn't working", flow.Problem)
		l.addProblem(name+" gets one key from two stations", flow.Warning)
		if flow.Kind == "request" && flow.Problem == "" && flow.PendingSeconds >= waitSeconds {
			l.add(Warning, name+" has waited for "+Span(flow.PendingSeconds),
				"The machine has no reply to "+flow.PendingKey+". Check that the broker is in reach, and that a call or another program answers this request.")
		}
	}
	for _, aside := range x.SetAside {
		l.setAside(aside)
	}
}

func (l *list) setAside(a status.SetAside) {
	flow, messages := a.Kind+" "+FlowName(a.Source, a.Name), Count(a.Count, "message")
	title, advice := messages+" for the "+flow+" couldn't be read", "See them with `uabridge spool export`, and then run: uabridge spool clear"
	switch a.Result {
	case "refused":
		title = "The " + flow + " has " + Count(a.Count, "refused record")
		advice = "Fix the cause, then run: uabridge spool retry. To drop them instead: uabridge spool clear"
	case "conflict":
		title = "The " + flow + " didn't post " + Count(a.Count, "record") + " whose key was used before"
		advice = "A key must differ whenever the effect should happen again, so add an attempt number to it. " +
			"To post one as it is, run `uabridge calls forget " + a.Name + " KEY` and `uabridge spool retry`. To drop them: uabridge spool clear"
	case "":
		title = "An earlier version set aside " + messages + " from the UNS"
		advice = "`uabridge spool retry` posts the records among them again, and `uabridge spool clear` drops them all."
	}
	var lines []string
	if earlier := a.Count - int64(len(a.Latest)); earlier > 0 {
		lines = append(lines, Count(earlier, "earlier message")+", and:")
	}
	for _, m := range a.Latest {
		lines = append(lines, strings.TrimSuffix(strings.TrimPrefix(m.Key+" on ", " on ")+m.Topic+": "+m.Reason, ": "))
	}
	l.add(Warning, title, strings.Join(append(lines, advice), "\n"))
}
