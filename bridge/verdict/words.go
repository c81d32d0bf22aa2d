package verdict

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Count writes a number with its noun, such as "1 gap" or "1,200 values".
func Count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Rate writes a number of values a second, with a fraction only where that matters.
func Rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 2)
	}
	return humanize.Comma(int64(math.Round(perSecond)))
}

// Span writes seconds in one unit. It rounds down, so that time left is never overstated.
func Span(seconds float64) string {
	const minute, hour, day, year = 60, 3600, 86400, 365 * 86400
	for _, unit := range []struct {
		name string
		size float64
	}{{"years", year}, {"days", day}, {"h", hour}, {"min", minute}} {
		if seconds >= 2*unit.size {
			return fmt.Sprintf("%.0f %s", math.Floor(seconds/unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%.0f s", math.Floor(max(seconds, 0)))
}

// FlowName is a flow's name, after its source's if it has one.
func FlowName(source, name string) string {
	if source == "" {
		return name
	}
	return source + "/" + name
}
