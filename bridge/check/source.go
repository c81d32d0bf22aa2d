package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/internal/tags"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/opcua"
)

// maxSkew is more than the delay of a slow link, and less than anyone would call on time.
const maxSkew = 2 * time.Second

// source is the check of one server. It holds one session at a time.
type source struct {
	*checker
	*Part
	cfg     config.Source
	options opcua.Options
	load    load

	items       []opcua.Item
	wanted      []opcua.Item               // with the triggers, which take room on the server too
	lines       map[string]config.Position // of the items, by key
	withHistory int                        // tags, unless it can't be read
	missing     map[string]bool            // machines, by location
	scaled      map[tags.Identity]bool     // the nodes that a tag reads through a scale
}

func (s *source) try(ctx context.Context) {
	s.options = s.cfg.Options()
	s.options.Certificates = s.certificates
	watched, err := s.watch(ctx)
	if errors.Is(err, opcua.ErrPortTaken) && s.quoteRunningBridge("the running bridge holds the port "+s.cfg.Listen) {
		return
	}
	if err != nil {
		if !opcua.NoRoom(err) || !s.quoteRunningBridge(noRoomBeside(err.Error())) {
			s.addAt(Problem, s.cfg.At, "%v", err)
		}
		return
	}
	if s.judgeItems(watched) {
		s.judgeGuarantee(ctx, watched)
		s.addHistoryToGuarantee()
	}
}

// watch looks at the server and its nodes, and subscribes to them for a moment.
func (s *source) watch(ctx context.Context) (opcua.Watched, error) {
	client, err := opcua.Connect(ctx, s.options)
	if err != nil {
		return opcua.Watched{}, err
	}
	defer func() {
		if err := client.Close(ctx); err != nil {
			s.add(Note, "the session of this check stays on the server for up to %s (%v)", short(client.Info().Timeout), err)
		}
	}()
	s.describe(client)
	near := &neighbours{client: client}
	if err := s.resolve(ctx, client, near); err != nil {
		return opcua.Watched{}, err
	}
	if err := s.tryExchange(ctx, client, near); err != nil {
		return opcua.Watched{}, err
	}
	s.tryHistory(ctx, client)
	watched, err := client.TryItems(ctx, s.wanted, s.cfg.Hold, s.span)
	if err != nil {
		err = fmt.Errorf("subscribing failed: %w. Look in the server's log, and try fewer tags, a shorter `hold`, or `poll: true`", err)
	}
	return watched, err
}

func (s *source) describe(client *opcua.Client) {
	info, server := client.Info(), client.Server()
	security := info.Policy + ", " + info.Mode
	if info.Policy == "none" {
		security = "no security"
	}
	user := cmp.Or(s.cfg.Username, "anonymous")
	if s.cfg.UserCertificate != "" {
		user = "user certificate"
	}
	where := "at " + s.cfg.Endpoint
	if s.cfg.Listen != "" {
		where = "by its call to " + s.cfg.Listen
	}
	s.add(OK, "connected to %s %s (%s; %s)", cmp.Or(server.Product, info.ServerName, "the server"), where, security, user)
	for _, warning := range info.Warnings(time.Now()) {
		s.add(Warning, "%s", warning)
	}
	s.judgeClock(server.Skew)
}

func (s *source) judgeClock(skew time.Duration) {
	side := "ahead of"
	if skew < 0 {
		side = "behind"
	}
	if skew.Abs() <= maxSkew {
		s.add(OK, "its clock is within %s of ours", short(maxSkew))
		return
	}
	s.add(Warning, "its clock is %s %s ours, and values carry its time: set the clock that is wrong, best by NTP", short(skew.Abs()), side)
}

// resolve finds the items that a bridge would watch.
func (s *source) resolve(ctx context.Context, client *opcua.Client, near *neighbours) error {
	result, err := tags.Resolve(ctx, client, s.cfg)
	if err != nil {
		return err
	}
	for _, problem := range result.Problems {
		if unknown(problem.Status) && !problem.Node.IsZero() {
			problem.Text = near.missing(ctx, problem.Node, s.Name)
		}
		s.addAt(Problem, problem.At, "%s%s", problem.Machine, problem.Text)
	}
	s.lines, s.scaled = map[string]config.Position{}, map[tags.Identity]bool{}
	for _, entry := range result.Entries {
		for _, found := range entry.Found {
			s.lines[entry.Key(found.Text)] = entry.At
			if found.Rules != nil && found.Rules.Scale != nil {
				s.scaled[tags.Identify(found.Node, entry.Root.Namespace)] = true
			}
		}
	}
	var memory tags.Memory
	memory.Update(&result, time.Now())
	s.missing = memory.Missing
	if machines := len(s.cfg.Machines); machines > len(memory.Missing) {
		s.add(OK, "%d of %s found", machines-len(memory.Missing), count(machines, "machine"))
	}
	held := func(item opcua.Item) bool { return item.Skip.Bad() }
	s.wanted = slices.DeleteFunc(memory.Wanted(), held)
	s.items = slices.DeleteFunc(memory.Items, held)
	return nil
}

// judgeItems reports on each tag. It returns false if the running bridge's word had to be taken.
func (s *source) judgeItems(watched opcua.Watched) bool {
	refused := make(map[string]opcua.Status, len(watched.Report.Refused))
	var overLimit []string
	for _, refusal := range watched.Report.Refused {
		if refused[refusal.Key] = refusal.Status; noRoom(refusal.Status) {
			overLimit = append(overLimit, refusal.Key)
		}
	}
	if overLimit != nil && s.quoteRunningBridge(noRoomBeside("it takes only "+count(watched.Report.Items, "more item"))) {
		return false
	}
	for _, key := range overLimit {
		if trigger, ok := tags.Trigger(key); ok {
			s.add(Warning, "the server has no room to watch the trigger %s, so its handshake will be slow: take fewer tags", trigger)
		}
	}
	s.load = measure(s.items, watched)
	s.load.syncs = s.load.notifications(watched.Report, s.cfg)
	s.judgeTags(watched, refused)
	return true
}

func (s *source) judgeTags(watched opcua.Watched, refused map[string]opcua.Status) {
	good := 0
	for _, item := range s.items {
		at, name := s.lines[item.Key], tags.Title(item.Key)
		refusal, isRefused := refused[item.Key]
		quality, heard := watched.Status[item.Key]
		switch {
		case noRoom(refusal):
			s.addAt(Problem, at, "the server has no room for %s (%s): take fewer tags, raise its limit on monitored items, "+
				"or close other clients", name, refusal)
		case isRefused && watched.Report.NoSubscriptions && (item.Fields != nil || item.Poll == opcua.PollNever):
			s.addAt(Problem, at, "%s needs a subscription, and the server has none: remove it, or for a tag its `poll: false`", name)
		case isRefused:
			s.addAt(Problem, at, "the server refuses to watch %s (%s) with %s: remove it, or give the user access", name, item.Node, refusal)
		case item.Fields == nil && !heard:
			s.addAt(Warning, at, "%s (%s) sent no first value: check on the server that its device is connected", name, item.Node)
		case !quality.Good():
			s.addAt(Warning, at, "%s (%s) has the status %s: check its device, and the user's access, on the server", name, item.Node, quality)
		case s.judgeValue(item, watched):
		default:
			good++
		}
	}
	if good > 0 {
		s.add(OK, "%s %s and Good, with %s", count(good, "tag"), way(watched.Report), s.load)
	}
}

func way(r opcua.Report) string {
	switch polled, _ := r.Polled(); polled {
	case 0:
		return "subscribed"
	case r.Items:
		return "polled"
	}
	return "subscribed or polled"
}

func noRoomBeside(cause string) string {
	return fmt.Sprintf("the server has no room for this check beside the running bridge (%s)", cause)
}

// quoteRunningBridge stands in for trying, if a bridge has the room or the port that we are denied.
func (s *source) quoteRunningBridge(cause string) bool {
	running, err := s.running()
	if err != nil || running.Location != s.checker.cfg.Location {
		return false
	}
	at := slices.IndexFunc(running.Sources, func(other status.Source) bool {
		return other.Name == s.Name && other.Endpoint == s.cfg.Endpoint && other.Connected
	})
	if at < 0 {
		return false
	}
	live := running.Sources[at]
	s.add(Note, "%s. What follows is that bridge's "+
		"status, so it leaves out any change to the file since it was loaded", cause)
	for _, warning := range live.Warnings {
		s.add(Warning, "%s", warning)
	}
	for _, problem := range live.TagProblems {
		s.add(Problem, "%s", problem)
	}
	if live.BadTags > 0 {
		s.add(Warning, "%s missing or not Good: see `uabridge status`", count(live.BadTags, "tag"))
	}
	s.Guarantee = live.Guarantee
	s.load = load{values: live.ValuesPerSecond, bytes: live.ValuesPerSecond * bytesPerValue}
	s.add(OK, "%s subscribed, with %s", count(live.Tags, "tag"), s.load)
	return true
}

func unknown(status opcua.Status) bool {
	return status.String() == "BadNodeIdUnknown" || status.String() == "BadNodeIdInvalid"
}

func noRoom(status opcua.Status) bool {
	return status.Bad() && opcua.NoRoom(&opcua.NodeError{Status: status})
}
