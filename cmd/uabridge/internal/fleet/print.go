package fleet

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uabridge/uabridge/opcua/term"
)

// Print writes a table, and under it how many sources are in each state.
func (r Report) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	if len(r.Sources) == 0 {
		fmt.Fprintln(out, "No heartbeat was found. Check the location, the broker, and that this user may read heartbeats.")
		return out.Flush()
	}
	table, counts := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), map[State]int{}
	fmt.Fprintln(table, "SOURCE\tSTATE\tHEARD\tCOMPLETE UNTIL\tBACKLOG\tHOST\tVERSION\tPROBLEM")
	for _, s := range r.Sources {
		counts[s.State]++
		complete := "unknown"
		if s.CompleteUntilMS != nil {
			complete = time.UnixMilli(*s.CompleteUntilMS).Format(time.DateTime + " MST")
		}
		heard := humanize.RelTime(time.UnixMilli(s.SeenMS), time.UnixMilli(r.ReadMS), "ago", "ahead")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%.64s\t%.32s\t%.300s\n",
			s.Location, s.State, heard, complete, s.Backlog, cell(s.Host), cell(s.Version), cell(s.Problem))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var sums []string
	for _, state := range states {
		if counts[state] > 0 {
			sums = append(sums, fmt.Sprint(counts[state], " ", state))
		}
	}
	fmt.Fprintf(out, "\nSources: %s.\n", strings.Join(sums, ", "))
	return out.Flush()
}

func cell(text string) string { return cmp.Or(term.Safe(text), "-") }
