package migrate

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/uns"
)

// connection is what decides whether two entries of a file are one source.
type connection struct {
	Endpoint     string `yaml:"endpoint"`
	Security     string `yaml:"security,omitempty"`
	Mode         string `yaml:"mode,omitempty"`
	Username     string `yaml:"username,omitempty"`
	Password     string `yaml:"password,omitempty"`
	PasswordFile string `yaml:"password_file,omitempty"`
	Timestamp    string `yaml:"timestamp,omitempty"`
	Interval     string `yaml:"interval,omitempty"`
}

type source struct {
	Name       string `yaml:"name"`
	connection `yaml:",inline"`
	Names      string `yaml:"names,omitempty"`
	Tags       []tag  `yaml:"tags"`

	line int
	set  *tagSet
}

type tag struct {
	Node     string   `yaml:"node,omitempty"`
	Folder   string   `yaml:"folder,omitempty"`
	Name     string   `yaml:"name,omitempty"`
	Interval string   `yaml:"interval,omitempty"`
	Deadband string   `yaml:"deadband,omitempty"`
	Include  []string `yaml:"include,omitempty,flow"`
	Unit     string   `yaml:"unit,omitempty"`
	Scale    scale    `yaml:"scale,omitempty,flow"`
}

type scale struct {
	From string `yaml:"from"`
	To   string `yaml:"to"`
}

var (
	loginInAddress = regexp.MustCompile(`://.*@`)
	host           = regexp.MustCompile(`^(?:[\w.]+://)?([\w.-]*)`)
)

// tagsOf returns the tags of the source with this connection, which it makes if need be.
func (r *Result) tagsOf(line int, c connection) *tagSet {
	if loginInAddress.MatchString(c.Endpoint) {
		c.Endpoint = loginInAddress.ReplaceAllString(c.Endpoint, "://")
		r.note(line, "the login in the endpoint isn't copied: give the source username and password_file")
	}
	r.dropDefaults(line, &c.Endpoint, &c.Username, &c.Password, &c.Interval)
	if c.Username == "" || !onlyVariable.MatchString(c.Password) {
		c.Password = ""
	}
	if r.sourceOf[c] == nil {
		r.sourceOf[c] = &source{connection: c, line: line, set: r.newTagSet()}
		r.sourceOf[c].set.expands = true
		r.sources = append(r.sources, r.sourceOf[c])
	}
	return r.sourceOf[c].set
}

var policies = []string{"none", "Basic128Rsa15", "Basic256", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"}

// secure sets the security. Where the other tool chose for itself, so do we, but never none.
func (r *Result) secure(c *connection, line int, policy, mode string) {
	chosen := []string{"", "auto", "best", "not_none"}
	policy = policy[strings.LastIndexByte(policy, '#')+1:]
	c.Security, c.Mode = spell.Find(policy, policies), spell.Find(mode, []string{"none", "sign", "sign_and_encrypt"})
	if c.Security == "" && policy != "" && spell.Find(policy, chosen) == "" || c.Mode == "" && mode != "" && spell.Find(mode, chosen) == "" {
		r.note(line, "an unknown security policy or mode isn't carried over: the strongest that the server offers is used")
	}
	switch {
	case c.Mode == "none" && (c.Security == "" || c.Security == "none"), c.Security == "none" && c.Mode == "":
		c.Security, c.Mode = "none", ""
	case c.Mode == "none" || c.Security == "none":
		c.Security, c.Mode = "", ""
		r.note(line, "the security policy and mode contradict each other: the strongest that the server offers is used")
	}
}

// finishSources names the sources, and says what is left to do.
func (r *Result) finishSources() {
	r.sources = slices.DeleteFunc(r.sources, func(s *source) bool {
		if len(s.set.rows) == 0 {
			r.note(s.line, "not carried over: the server %s has no tags", s.Endpoint)
		}
		return len(s.set.rows) == 0
	})
	counts := map[string]int{}
	for _, s := range r.sources {
		s.Name = sourceName(s.Endpoint)
		if counts[s.Name]++; counts[s.Name] > 1 {
			s.Name += fmt.Sprintf("_%d", counts[s.Name])
		}
		if s.Endpoint == "" || strings.Contains(s.Endpoint, "{{") {
			r.note(s.line, "to do: fill in the endpoint of %s", s.Name)
		}
		if s.Username != "" && s.Password == "" {
			s.PasswordFile = s.Name + ".password"
			r.note(s.line, "to do: the password isn't copied. Write it into %s, beside the configuration", s.PasswordFile)
		}
		if r.options.Names == naming.Readable {
			s.Names = "readable"
		}
		for _, row := range s.set.rows {
			s.Tags = append(s.Tags, tag{
				row.Node, row.Folder, row.Name, row.Interval, row.Deadband, row.Include, row.Unit, scale{row.ScaleFrom, row.ScaleTo},
			})
		}
	}
	if len(r.sources) > 0 && (r.options.Location == "" || len(r.options.Brokers) == 0) {
		r.note(0, "to do: fill in location and uns.brokers, or give --location and --broker")
	}
}

// sourceName is the host's first label, or its whole IP address. It has no _, which numbers repeats.
func sourceName(endpoint string) string {
	name := strings.ToLower(strings.ReplaceAll(host.FindStringSubmatch(endpoint)[1], "_", "-"))
	if net.ParseIP(name) != nil {
		return "plc-" + strings.ReplaceAll(name, ".", "-")
	}
	name, _, _ = strings.Cut(name, ".")
	return cmp.Or(name, "plc")
}

func (r *Result) writeConfiguration(w io.Writer) error {
	type brokers struct {
		Brokers []string `yaml:"brokers,flow"`
	}
	text, err := yaml.Dump(struct {
		Location string    `yaml:"location"`
		UNS      brokers   `yaml:"uns"`
		Sources  []*source `yaml:"sources"`
	}{r.options.Location, brokers{r.options.Brokers}, r.sources}, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "# Imported from %s. Try it with: uabridge check\n# Topics start with %sLOCATION.SOURCE.\n%s", r.Format, uns.Prefix, text)
	return err
}
