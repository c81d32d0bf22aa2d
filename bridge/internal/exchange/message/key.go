package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxKey bounds an idempotency key, which has to pass as an HTTP header.
const MaxKey = 1024

// Key returns the idempotency key that the members' values make: a JSON array.
func (o Object) Key() string {
	values := make([]string, len(o))
	for i, m := range o {
		// JSON allows DEL as it is, and an HTTP header doesn't.
		values[i] = strings.ReplaceAll(string(m.JSON), "\x7f", `\u007f`)
	}
	return "[" + strings.Join(values, ",") + "]"
}

// CheckKey says why a key can't be passed on unchanged, or returns nil.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errors.New("it has no header idempotency_key, without which a repeat can't be told from a new message")
	case len(key) > MaxKey:
		return fmt.Errorf("its key has %d bytes, and may have %d", len(key), MaxKey)
	case !utf8.ValidString(key) || key != strings.Trim(key, " "),
		strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return errors.New("its key has characters that an HTTP header can't carry")
	default:
		return nil
	}
}

// KeyFields returns the members whose values make up key: for each value, the first that has it
// and isn't taken. A bridge puts the key's fields first, so for its messages this is exact.
func (o Object) KeyFields(key string) (Object, error) {
	values := KeyValues(key)
	if len(values) == 0 {
		return nil, errors.New("its key is not a JSON array of values")
	}
	left := slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return m.Name == Timestamp })
	fields := make(Object, len(values))
	for i, value := range values {
		at := slices.IndexFunc(left, func(m Member) bool { return Same(m.JSON, value) })
		if at < 0 {
			return nil, fmt.Errorf("no field has the key's value %.40s", value)
		}
		fields[i] = left[at]
		left = slices.Delete(left, at, at+1)
	}
	return fields, nil
}

// SameKey reports whether two keys have the same values, however they are spelt.
func SameKey(a, b string) bool {
	values := KeyValues(a)
	return len(values) > 0 && slices.EqualFunc(values, KeyValues(b), Same)
}

// Names reports whether text, as somebody typed it, means key. It may lack the brackets, and the
// quotes that a shell takes away.
func Names(text, key string) bool {
	if text == key || SameKey(text, key) {
		return true
	}
	typed := strings.Split(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "["), "]"), ",")
	return slices.EqualFunc(typed, KeyValues(key), func(a string, b json.RawMessage) bool {
		return Text([]byte(strings.TrimSpace(a))) == Text(b)
	})
}

// KeyValues returns a key's values, or none if it isn't a JSON array.
func KeyValues(key string) (values []json.RawMessage) {
	if json.Unmarshal([]byte(key), &values) != nil {
		return nil
	}
	return values
}

// Same reports whether two values name the same thing. An MES may echo 3 as 3.0 or as "3", but
// "007" is not 7.
func Same(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) || Text(a) == Text(b) {
		return true
	}
	x, y := Number(a), Number(b)
	return x != nil && y != nil && x.Cmp(y) == 0
}

// Number returns nil for other values, and for a number whose exact value would be costly.
func Number(value json.RawMessage) *big.Rat {
	_, exponent, _ := bytes.Cut(bytes.ToLower(value), []byte("e"))
	if len(value) > 64 || len(exponent) > len("-308") {
		return nil
	}
	exact, _ := new(big.Rat).SetString(string(value))
	return exact
}
