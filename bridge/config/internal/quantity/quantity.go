// Package quantity reads numbers, durations, sizes and rates as people write them. Where a text has
// two readings, such as 1,500 or a duration without a unit, it refuses and offers both.
package quantity

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

var (
	decimal   = regexp.MustCompile(`^\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
)

// Number reads a number that isn't negative, with a decimal point or comma. groupers lists the
// marks that the writer may have used to group thousands.
func Number(text, groupers string) (float64, error) {
	if !decimal.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a plain number from 0 up, such as 0.5", text)
	}
	pointed := strings.Replace(text, ",", ".", 1)
	if strings.ContainsAny(text, groupers) && thousands.MatchString(text) {
		return 0, fmt.Errorf("%s can be read in two ways: write %s or %s0", text, strings.Replace(pointed, ".", "", 1), pointed)
	}
	n, err := strconv.ParseFloat(pointed, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40s is too large", text)
	}
	return n, nil
}

// Signed is Number for one that may be negative.
func Signed(text, groupers string) (float64, error) {
	digits := strings.TrimPrefix(strings.TrimPrefix(text, "-"), "\u2212")
	if !decimal.MatchString(digits) {
		return 0, fmt.Errorf("%.40q is not a plain number, such as -0.5", text)
	}
	n, err := Number(digits, groupers)
	if digits != text && n != 0 {
		n = -n
	}
	return n, err
}

// cut splits text after its leading number, and again after the unit that follows.
func cut(text string) (number, unit, rest string) {
	inNumber := func(r rune) bool { return '0' <= r && r <= '9' || r == '.' || r == ',' }
	after := strings.TrimLeftFunc(text, inNumber)
	number, after = text[:len(text)-len(after)], strings.TrimSpace(after)
	rest = strings.TrimLeftFunc(after, unicode.IsLetter)
	return number, after[:len(after)-len(rest)], strings.TrimSpace(rest)
}

const day = 24 * time.Hour

var timeUnits = map[string]time.Duration{
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
}

// Duration reads 250ms, 1,5 s, 2 minutes, 1h30m or a PLC's T#5s, up to a year.
func Duration(text string) (time.Duration, error) {
	if number, _, _ := cut(text); number == text && text != "" {
		if strings.Trim(text, "0.,") == "" && text[0] == '0' {
			return 0, nil
		}
		return 0, fmt.Errorf("%.40s has no unit: write %.40[1]sms or %.40[1]ss", text)
	}
	var total float64
	rest := strings.TrimPrefix(strings.ToLower(text), "t#")
	for more := true; more; more = rest != "" {
		var number, unit string
		if number, unit, rest = cut(rest); number == "" || timeUnits[unit] == 0 {
			return 0, fmt.Errorf("%.40q is not a duration: write it like 250ms, 1.5s, 2m or 1h30m", text)
		}
		n, err := Number(number, ".,")
		if err != nil {
			return 0, err
		}
		total += n * float64(timeUnits[unit])
	}
	if total > float64(366*day) {
		return 0, fmt.Errorf("%.40s is more than a year", text)
	}
	return time.Duration(math.Round(total)), nil
}

// Size reads 2GiB, 2 GB, 1,5 gb or a number of bytes.
func Size(text string) (int64, error) {
	return bytes(text, fmt.Errorf("%.40q is not a size: write it like 500MB or 2GiB", text))
}

func bytes(text string, malformed error) (int64, error) {
	number, unit, rest := cut(text)
	factor, err := humanize.ParseBytes("1" + unit)
	if number == "" || rest != "" || err != nil {
		return 0, malformed
	}
	n, err := Number(number, ".,")
	if n *= float64(factor); n > 1<<60 {
		return 0, fmt.Errorf("%.40s is too large", text)
	}
	return int64(math.Round(n)), err
}

var rate = regexp.MustCompile(`^(.*?)((?i:bits?)|bps|Bps)?(?i:\s*/\s*s(?:ec)?)?$`)

// Rate reads bytes a second from 500kB, 1 MiB/s, 2 Mbit/s or 2Mbps.
func Rate(text string) (int64, error) {
	parts := rate.FindStringSubmatch(text)
	if parts == nil {
		parts = []string{text, "", ""}
	}
	size, unit := strings.TrimSpace(parts[1]), parts[2]
	if stem, small := strings.CutSuffix(size, "b"); small {
		return 0, fmt.Errorf("%.40s may mean bits or bytes: write %.40sbit/s or %.40[2]sB/s", text, stem)
	}
	n, err := bytes(size, fmt.Errorf("%.40q is not a rate: write it like 500kB/s or 2.5Mbit/s", text))
	if unit != "" && unit != "Bps" {
		n = (n + 7) / 8
	}
	return n, err
}
