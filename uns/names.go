package uns

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Prefix starts every topic: umh.v1.LOCATION.CONTRACT.NAME.
const Prefix = "umh.v1."

// The contracts that uabridge itself writes or reads.
const (
	ContractRaw     = "_raw"
	ContractQuality = "_quality"
	ContractGap     = "_gap"
	ContractStatus  = "_status"
	ContractEvent   = "_event"
	ContractRecord  = "_record"
	ContractRequest = "_request"
	ContractReply   = "_reply"

	ContractHeartbeat = "_heartbeat"
	ContractRecovered = "_recovered"
)

// Topic is a UNS topic in its parts.
type Topic struct {
	Location string // the whole path, such as acme.cologne.line1
	Contract string // such as _raw
	Name     string // such as oven.temperature
}

// Append appends umh.v1.LOCATION.CONTRACT.NAME. It is the one function that builds a topic.
func (t Topic) Append(dst []byte) []byte {
	dst = append(append(dst, Prefix...), t.Location...)
	dst = append(append(dst, '.'), t.Contract...)
	return append(append(dst, '.'), t.Name...)
}

// String returns what Append appends.
func (t Topic) String() string { return string(t.Append(nil)) }

// CheckName says why dotted can't be the name at the end of a topic, or returns nil.
func CheckName(dotted string) error {
	if dotted == "" {
		return errors.New("the name is empty")
	}
	for segment := range strings.SplitSeq(dotted, ".") {
		if segment == "" {
			return fmt.Errorf("%q has an empty part: a dot must stand between two parts", dotted)
		}
		if i := strings.IndexFunc(segment, forbidden); i >= 0 {
			r, _ := utf8.DecodeRuneInString(segment[i:])
			return fmt.Errorf("%q contains %q: use only a-z, A-Z, 0-9, _ and -", dotted, r)
		}
	}
	return nil
}

// CheckLocation says why dotted can't be a location, such as acme.cologne.press, or returns nil.
func CheckLocation(dotted string) error {
	if dotted == "" {
		return errors.New("the location is empty")
	}
	if err := CheckName(dotted); err != nil {
		return err
	}
	if strings.Contains("."+dotted, "._") {
		return fmt.Errorf("%q has a level that starts with _, which marks the contract in a topic", dotted)
	}
	return nil
}

// CheckContract says why contract can't be one, such as _raw, or returns nil.
func CheckContract(contract string) error {
	if len(contract) < 2 || contract[0] != '_' || strings.Contains(contract, ".") {
		return fmt.Errorf("%q is no contract: write one word that starts with _, such as _raw", contract)
	}
	return CheckName(contract)
}

func forbidden(r rune) bool {
	allowed := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
	return !allowed
}

// escapeMark stands between an escaped name's readable part and its codes.
const escapeMark = "--x"

// Escape makes any text one valid segment of a topic, and gives different texts different segments.
//
// A valid segment stays as it is. Otherwise each forbidden character becomes _, and a suffix lists
// in hexadecimal what each _ stands for: "Oven Temp" becomes Oven_Temp--x20, and "a_b.c" becomes
// a_b_c--x5Fx2E. A valid segment that contains --x gets a suffix too, so that it can't pass for
// an escaped one.
func Escape(segment string) string {
	if segment != "" && !strings.ContainsFunc(segment, forbidden) && !strings.Contains(segment, escapeMark) {
		return segment
	}
	var readable strings.Builder
	var codes []string
	for segment != "" {
		r, size := utf8.DecodeRuneInString(segment)
		if r == utf8.RuneError && size == 1 {
			// No character is a surrogate, which leaves those codes for bytes that aren't UTF-8.
			r = 0xDC00 + rune(segment[0])
		}
		if r == '_' || forbidden(r) {
			codes = append(codes, fmt.Sprintf("%X", r))
			r = '_'
		}
		readable.WriteRune(r)
		segment = segment[size:]
	}
	return readable.String() + escapeMark + strings.Join(codes, "x")
}

// SplitTopic takes umh.v1.LOCATION.CONTRACT.NAME apart. A bridge's source is the location's last level.
func SplitTopic(topic string) (location, contract, name string, ok bool) {
	rest, ok := strings.CutPrefix(topic, Prefix)
	end := strings.Index(rest, "._")
	if !ok || end <= 0 || rest[0] == '_' {
		return "", "", "", false
	}
	contract, name, _ = strings.Cut(rest[end+1:], ".")
	if len(contract) < 2 || name == "" {
		return "", "", "", false
	}
	return rest[:end], contract, name, true
}
