package uns_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/uns"
	"github.com/uabridge/uabridge/uns/internal/unstest"
)

// words returns every sequence of up to n parts, joined by sep.
func words(parts []string, sep string, n int) []string {
	all, longest := parts, parts
	for range n - 1 {
		var longer []string
		for _, word := range longest {
			for _, part := range parts {
				longer = append(longer, word+sep+part)
			}
		}
		all, longest = append(longer, all...), longer
	}
	return all
}

// A change here renames users' topics.
func TestEscapedNamesStayReadable(t *testing.T) {
	for name, want := range map[string]string{
		"Motor_On": "Motor_On", "PT-101--A": "PT-101--A", "a_b": "a_b", "_x": "_x",
		"a b": "a_b--x20", "a.b": "a_b--x2E", "a_b.c": "a_b_c--x5Fx2E", "Kühlung": "K_hlung--xFC",
		"温度": "__--x6E29x5EA6", "压力": "__--x538Bx529B", "a_b--x20": "a_b--x20--x5F", "": "--x", "\xff": "_--xDCFF",
	} {
		if got := uns.Escape(name); got != want {
			t.Errorf("Escape(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestEscapeGivesDifferentNamesDifferentValidSegments(t *testing.T) {
	owners := map[string]string{}
	for _, name := range words([]string{"_", "-", "x", " ", ".", "20", "5F", "\xff", "\ufffd"}, "", 5) {
		for _, name := range []string{name, uns.Escape(name)} {
			escaped := uns.Escape(name)
			if owner, taken := owners[escaped]; taken && owner != name {
				t.Fatalf("%q and %q both become %q", owner, name, escaped)
			}
			if uns.CheckName(escaped) != nil || strings.Contains(escaped, ".") {
				t.Fatalf("%q becomes %q, which is not one valid segment", name, escaped)
			}
			owners[escaped] = name
		}
	}
}

func TestAnInvalidNameIsToldItsFault(t *testing.T) {
	must(t, uns.CheckName("oven._1.temp-2"))
	must(t, uns.CheckLocation("acme.line_1"))
	must(t, uns.CheckContract("_pump_v1"))
	unstest.WantError(t, uns.CheckName(""), "empty")
	unstest.WantError(t, uns.CheckName("a..b"), "empty part")
	unstest.WantError(t, uns.CheckName("Kühlung"), "'ü'")
	unstest.WantError(t, uns.CheckLocation(""), "empty")
	unstest.WantError(t, uns.CheckLocation("acme/line"), "'/'")
	unstest.WantError(t, uns.CheckLocation("_acme"), "starts with _")
	unstest.WantError(t, uns.CheckLocation("acme._line"), "starts with _")
	for _, contract := range []string{"", "_", "raw", "_a.b"} {
		unstest.WantError(t, uns.CheckContract(contract), "such as _raw")
	}
}

func TestATopicSplitsAtItsContract(t *testing.T) {
	location, contract, name, ok := uns.SplitTopic("umh.v1.acme.line_1._raw.oven._temp")
	if !ok || location != "acme.line_1" || contract != "_raw" || name != "oven._temp" {
		t.Errorf("got %q, %q, %q, %v", location, contract, name, ok)
	}
	for _, topic := range []string{"", "umh.v1.", "a._raw.b", "umh.v1._raw._a.b", "umh.v1.a._raw", "umh.v1.a._.b"} {
		if _, _, _, ok := uns.SplitTopic(topic); ok {
			t.Errorf("%q passes for a topic", topic)
		}
	}
}

func TestPatternsMatchAsTheirRegularExpressionsDo(t *testing.T) {
	topics := words([]string{"a", "ab", "ba", "aba"}, ".", 4)
	for _, text := range words([]string{"a", "*", "**", "a*", "a*a", "*b*"}, ".", 4) {
		pattern, err := uns.ParsePattern(text)
		must(t, err)
		expression := strings.NewReplacer(".**", `(\.[^.]+)*`, ".", `\.`, "*", `[^.]*`).Replace("." + text)
		oracle := regexp.MustCompile("^" + expression + "$")
		for _, topic := range topics {
			if got := pattern.Match(topic); got != oracle.MatchString("."+topic) {
				t.Fatalf("%s on %s gives %v", pattern, topic, got)
			}
		}
	}
}

func TestAPatternThatCanMatchNothingIsRefused(t *testing.T) {
	for text, fault := range map[string]string{"": "empty", "a.": "empty part", "a**": "alone", "umh/v1/#": "use only"} {
		_, err := uns.ParsePattern(text)
		unstest.WantError(t, err, fault)
	}
}

func TestPayloadAndPositionHaveTheirPublishedForm(t *testing.T) {
	const want = `{"timestamp_ms":1798216800000,"value":21.5}`
	if got := string(uns.AppendValue(nil, 1798216800000, []byte("21.5"))); got != want {
		t.Errorf("the payload is %s", got)
	}
	position := uns.AppendPosition(nil, 0x9f3a61c2, 1<<40)
	epoch, count, ok := uns.Message{Headers: []uns.Header{{Key: "_position", Value: position}}}.Position()
	if string(position) != "9f3a61c2:1099511627776" || epoch != 0x9f3a61c2 || count != 1<<40 || !ok {
		t.Errorf("%s reads as %x, %d, %v", position, epoch, count, ok)
	}
	if _, _, ok := (uns.Message{}).Position(); ok {
		t.Error("a message without the header has a position")
	}
}
