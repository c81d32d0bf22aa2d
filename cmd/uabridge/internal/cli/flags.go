package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Age is a flag for a duration that can also be written in days.
type Age time.Duration

// Type is part of pflag.Value.
func (f *Age) Type() string { return "duration" }

// String is part of pflag.Value.
func (f *Age) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

// Set is part of pflag.Value.
func (f *Age) Set(text string) error {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil {
			text = fmt.Sprintf("%fh", days*24)
		}
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("write a length of time, such as 90s, 10m, 6h or 2d")
	}
	*f = Age(age)
	return nil
}

// Time is a flag for a date, with a time of day and a zone if the user likes.
type Time struct{ time.Time }

// Type is part of pflag.Value.
func (f *Time) Type() string { return "time" }

// String is part of pflag.Value.
func (f *Time) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

// Set is part of pflag.Value.
func (f *Time) Set(text string) error {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00"} {
		if parsed, err := time.ParseInLocation(time.DateOnly+clock, text, time.Local); err == nil {
			f.Time = parsed
			return nil
		}
	}
	return errors.New("write a time such as 2026-03-02, '2026-03-02 06:00' or 2026-03-02T06:00:00Z")
}
