package migrate

import (
	"cmp"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

const (
	maxAlternatives = 256
	maxScalings     = 10_000 // each is tried on every tag
)

var (
	globChoice = regexp.MustCompile(`\{([^{}]*)\}`)
	globOneOf  = regexp.MustCompile(`\\.|\?|\[[^\]]*\]`)
)

// alternatives spells out a glob's {a,b}. It returns nil if there are too many.
func alternatives(glob string) (done []string) {
	for todo, steps := []string{glob}, 0; len(todo) > 0; todo = todo[1:] {
		at := globChoice.FindStringSubmatchIndex(todo[0])
		if at == nil {
			done = append(done, todo[0])
			continue
		}
		for choice := range strings.SplitSeq(todo[0][at[2]:at[3]], ",") {
			if steps++; steps > maxAlternatives {
				return nil
			}
			todo = append(todo, todo[0][:at[0]]+choice+todo[0][at[1]:])
		}
	}
	return done
}

// includeOf returns the patterns for a browse rule's glob, and whether none had to be widened.
func includeOf(glob string) (patterns []string, exact bool) {
	if glob = strings.Trim(glob, "/"); glob == "" {
		return nil, false
	}
	exact = true
	for _, pattern := range alternatives(glob) {
		pattern = globOneOf.ReplaceAllStringFunc(pattern, func(match string) string {
			if match[0] == '\\' {
				return match[1:]
			}
			exact = false
			return "*"
		})
		if pattern = strings.ReplaceAll(pattern, "/", "."); !strings.Contains(pattern, ".") {
			pattern += ".**" // without a dot it would match at any level
		}
		patterns = append(patterns, pattern)
	}
	return patterns, exact
}

// telegrafScaling is one scaling of a scale processor, with the globs that choose its metrics and fields.
type telegrafScaling struct {
	linear
	order              float64
	pass, drop, fields []string
}

// readTelegrafScalings returns the scalings in the order in which Telegraf applies them.
func (r *Result) readTelegrafScalings(processors *settings) (scalings []telegrafScaling) {
	for _, p := range processors.take("scale").each() {
		other := func(n tree.Node) bool {
			return strings.HasPrefix(n.Key, "tag") || strings.HasPrefix(n.Key, "field") || n.Key == "metricpass"
		}
		if at := slices.IndexFunc(p.Items, other); at >= 0 {
			r.note(0, "to do: processors.scale with %s isn't carried over: give its tags a scale by hand", p.Items[at].Key)
			p.takeAll()
			continue
		}
		order, pass, drop := telegrafNumber(p, "order", 0), globs(p, "namepass"), globs(p, "namedrop")
		for _, s := range p.take("scaling").each() {
			scale := byFactor(telegrafNumber(s, "factor", 1), telegrafNumber(s, "offset", 0))
			if s.index("input_maximum") >= 0 {
				number := func(key string) float64 { return telegrafNumber(s, key, math.NaN()) }
				scale.from = [2]float64{number("input_minimum"), number("input_maximum")}
				scale.to = [2]float64{number("output_minimum"), number("output_maximum")}
			}
			scalings = append(scalings, telegrafScaling{scale, order, pass, drop, globs(s, "fields")})
		}
	}
	if len(scalings) > maxScalings {
		r.note(0, "to do: more than %d scalings aren't carried over: split the file", maxScalings)
		return nil
	}
	slices.SortStableFunc(scalings, func(a, b telegrafScaling) int { return cmp.Compare(a.order, b.order) })
	return scalings
}

// telegrafNumber returns NaN for a value that is no number, such as a variable.
func telegrafNumber(s *settings, key string, otherwise float64) float64 {
	text := s.text(key)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func globs(s *settings, key string) (all []string) {
	for _, glob := range s.take(key).each() {
		all = append(all, alternatives(glob.Text)...)
	}
	return all
}

// scaleOf returns what all the scalings together make of one field of a metric.
func scaleOf(scalings []telegrafScaling, metric, field string) linear {
	scale := unscaled
	for _, s := range scalings {
		if (s.pass == nil || matchesAny(s.pass, metric)) && !matchesAny(s.drop, metric) && matchesAny(s.fields, field) {
			scale = scale.then(s.linear)
		}
	}
	return scale
}

// asFileName hides slashes, at which path.Match would stop a * and Telegraf doesn't.
var asFileName = strings.NewReplacer("/", "\x00", "[!", "[^")

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if !strings.ContainsAny(glob, "*?[") {
			return glob == name
		}
		matched, _ := path.Match(asFileName.Replace(glob), asFileName.Replace(name)) // a malformed one matches nothing
		return matched || glob == name
	})
}
