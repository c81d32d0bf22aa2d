package check

import (
	"regexp"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
)

var versionedContract = regexp.MustCompile(`^(.+)_v\d+$`)

// checkForUMH names what is valid in a UNS, but would surprise a user of the United Manufacturing Hub.
func checkForUMH(p *Part, cfg *config.Config) {
	first := map[string]string{} // by what the historian makes of a location
	contracts := map[string]bool{}
	for _, source := range cfg.Sources {
		for _, location := range cfg.Locations(source) {
			folded := strings.ReplaceAll(location, "-", "_")
			if other, ok := first[folded]; ok {
				p.addAt(Warning, source.At, "some versions of UMH's historian take %s and %s for one location, and stop "+
					"when their tags have one name: rename one so that more than - and _ tells them apart", other, location)
			} else {
				first[folded] = location
			}
		}
		for _, tag := range source.Tags {
			if match := versionedContract.FindStringSubmatch(tag.Contract); match != nil && !contracts[tag.Contract] {
				contracts[tag.Contract] = true
				p.addAt(Warning, tag.At, "UMH's consumers take the versioned contract %s for validated against its data "+
					"model, which the bridge doesn't do: compare the tags with the model, or use %s", tag.Contract, match[1])
			}
		}
	}
}
