package setup

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/uabridge/uabridge/bridge/config"
)

func TestAnyTextComesBackFromYAML(t *testing.T) {
	t.Parallel()
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"$", "{", "}", "${", "'", `"`, `\`, "#", ": ", "null", "true", "a"}))
	for seed := range 500 {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 4).Example(seed), "")
		cfg, err := config.Parse("x.yaml", []byte("location: a\nuns: {brokers: b.example}\nsources:\n  - name: a\n"+
			"    endpoint: plc.example\n    tags: [i=1]\n    username: a\n    password: "+yamlValue(text)+"\n"))
		if err != nil || cfg.Sources[0].Password != text {
			t.Errorf("%q, written as %s: %v", text, yamlValue(text), err)
		}
	}
}
