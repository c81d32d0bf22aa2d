package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/browse"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
)

// fileText is the file that init writes. Each ${…} is filled with text that has passed through
// yamlValue, or through term.Safe in a comment.
const fileText = `# Written by "uabridge init". After a change, run "uabridge check".

# Topics are umh.v1.LOCATION.SOURCE._raw.NAME.
location: ${location}

# The spool and the certificates. A relative path starts at this file's folder.
data_dir: ${data_dir}

${destinations}spool:
  # While the broker is away, values wait here. Past this size the oldest are deleted.
  max_size: 2GiB${http}

sources:
  # The server calls itself: ${product}
  - name: ${name}${access}
    # How often tags are sampled; 0s asks for every change.
    interval: 100ms
    # How long the server is asked to keep values while the bridge is away.
    hold: 2m
    # "Öl Druck" on the server is Oel_Druck in topics.
    names: readable${tags}${machines}
`

const tagsText = `
    # A folder brings every variable below it; include and exclude narrow it.
    # "uabridge browse %s" shows the node ids, and with --csv prints a file for tag_files.
    tags:`

const machinesText = `
    # A machine's location stands in place of the source's name. Its list holds paths below its root:
    # delete the rows that you don't want, and fill in units and scales.
    machines:`

var plainYAML = regexp.MustCompile(`^[A-Za-z/][\w./=;:-]*\w$`)

// yamlValue spells text so that the configuration reads it back as it is, and nothing else.
func yamlValue(text string) string {
	text = strings.ReplaceAll(text, "${", "$${")
	switch {
	case plainYAML.MatchString(text) && !strings.EqualFold(text, "null"):
		return text
	case term.Safe(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text) // Go's escapes are among YAML's
}

// access says how to reach the server, without the keys that are left to their defaults.
func (s *setup) access(passwordFile string) (lines string) {
	o := s.Connection
	if passwordFile == "" {
		o.Username = ""
	}
	for _, setting := range []struct{ key, text string }{
		{"endpoint", o.Endpoint}, {"security", o.Security}, {"mode", o.Mode},
		{"fingerprint", o.Fingerprint}, {"ca_file", absolutePath(o.CAFile)},
		{"username", o.Username}, {"password_file", passwordFile},
		{"user_certificate", absolutePath(o.UserCertificate)}, {"user_key", absolutePath(o.UserKey)},
	} {
		if setting.text != "" {
			lines += "\n    " + setting.key + ": " + yamlValue(setting.text)
		}
	}
	return lines
}

// absolutePath keeps a path from the command line right in a file that may be in another folder.
func absolutePath(path string) string {
	if absolute, err := filepath.Abs(path); path != "" && err == nil {
		return absolute
	}
	return path
}

// render writes the configuration, with stand-ins for what hasn't been answered yet.
func (s *setup) render(passwordFile string, draft bool) []byte {
	picks := s.picks
	if len(picks)+len(s.machines) == 0 {
		picks = []pick{{place: place{Node: opcua.Node{ID: opcua.ObjectsFolder()}}, name: "Objects"}}
	}
	name := cmp.Or(s.Name, "line1")
	parts := map[string]string{
		"location": yamlValue(cmp.Or(s.Location, "acme")), "data_dir": yamlValue(s.DataDir), "name": yamlValue(name),
		"product": term.Safe(s.product), "access": s.access(passwordFile),
		"destinations": s.renderDestinations(), "tags": renderTags(name, picks), "machines": renderMachines(s.machines, draft),
	}
	if s.Listen != "" {
		parts["http"] = "\n\nhttp:\n  listen: " + yamlValue(s.Listen)
	}
	return []byte(os.Expand(fileText, func(part string) string { return parts[part] }))
}

func renderTags(source string, picks []pick) string {
	if len(picks) == 0 {
		return ""
	}
	text := fmt.Appendf(nil, tagsText, term.Safe(source))
	for _, pick := range picks {
		kind := "folder"
		if pick.Variable {
			kind = "node"
		}
		text = fmt.Appendf(text, "\n      - %s: %s\n        name: %s", kind, yamlValue(pick.ID.String()), yamlValue(pick.name))
		if pick.exclude != nil {
			text = append(text, "\n        # These come with another folder or a machine.\n        exclude:"...)
		}
		for _, pattern := range pick.exclude {
			text = append(text, "\n          - "+yamlValue(pattern)...)
		}
	}
	return string(text)
}

// renderMachines names a root by its path from Objects where that is known, since a download may
// renumber the nodes. A draft has no lists on disk yet.
func renderMachines(machines []machine, draft bool) string {
	if len(machines) == 0 {
		return ""
	}
	text := []byte(machinesText)
	for _, m := range machines {
		text = append(text, "\n      - location: "+yamlValue(m.location)...)
		if m.address.Node == opcua.ObjectsFolder() && m.address.Path != "" {
			text = append(text, "\n        root: {path: "+yamlValue(string(m.address.Path))+"}"...)
		} else if !m.ID.IsZero() {
			text = append(text, "\n        root: "+yamlValue(m.ID.String())...)
		}
		if draft {
			text = append(text, "\n        tags: {path: .}"...)
		} else {
			text = append(text, "\n        tag_files: "+yamlValue(m.list.file)...)
		}
	}
	return string(text)
}

var draftLine = regexp.MustCompile(`(?m)^.*?draft:\d+: | at \S*draft:\d+`)

// validate has the configuration's own reader judge the answers so far, so that init takes what it does.
func (s *setup) validate() error {
	cfg, err := config.Parse(s.beside("draft"), s.render(absolutePath(s.PasswordFile), true))
	if err != nil {
		return errors.New(draftLine.ReplaceAllString(err.Error(), ""))
	}
	for i, pick := range s.picks {
		if cfg.Sources[0].Tags[i].Node != pick.ID {
			return fmt.Errorf("the node id of %q can't be written in YAML: choose the folder above it", pick.BrowseName)
		}
	}
	// The reader makes these regular, and the first connection is to be the bridge's in every way.
	source := cfg.Sources[0]
	s.Connection.Endpoint, s.Connection.Security, s.Connection.Mode = source.Endpoint, source.Security, source.Mode
	if s.PasswordFile != "" {
		s.Connection.Password = source.Password
	}
	return nil
}

func (s *setup) save(ctx context.Context) error {
	if err := s.validate(); err != nil {
		return err
	}
	if err := s.saveLists(ctx); err != nil {
		return err
	}
	passwordFile := absolutePath(s.PasswordFile)
	if s.typed {
		passwordFile = s.Name + ".password"
		if err := s.savePassword(ctx, s.beside(passwordFile)); err != nil {
			return err
		}
	}
	return s.write(s.Path, s.render(passwordFile, false), 0o644)
}

// saveLists writes none unless it may write all.
func (s *setup) saveLists(ctx context.Context) error {
	for _, list := range s.lists {
		if err := s.mayReplace(ctx, s.beside(list.file)); err != nil {
			return err
		}
	}
	for _, list := range s.lists {
		var text bytes.Buffer
		_ = tagfile.Write(&text, list.rows, browse.ToFillIn...) // a Buffer can't fail
		if err := s.write(s.beside(list.file), text.Bytes(), 0o644); err != nil {
			return err
		}
		s.Say("Wrote the machines' list %s. Before the first run, fill in its units and scales with a spreadsheet.", s.beside(list.file))
	}
	return nil
}

func (s *setup) savePassword(ctx context.Context, path string) error {
	secret := []byte(s.Connection.Password + "\n")
	if old, _ := os.ReadFile(path); bytes.Equal(old, secret) {
		s.replaceable[path] = true
	} else if err := s.mayReplace(ctx, path); err != nil {
		return err
	}
	if err := s.write(path, secret, 0o600); err != nil {
		return err
	}
	s.Say("The password is in %s, which only its owner can read.", path)
	return nil
}

// write doesn't replace a file that has appeared since mayReplace looked.
func (s *setup) write(path string, data []byte, mode fs.FileMode) error {
	flags := os.O_EXCL
	if s.replaceable[path] {
		flags = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, mode)
	if err != nil {
		return fmt.Errorf("%w. Name a file that you may write with -c", err)
	}
	defer file.Close()
	if err = file.Chmod(mode); err == nil && mode == 0o600 {
		err = giveToOwnerOf(s.beside(s.DataDir), file)
	}
	if err == nil {
		_, err = file.Write(data)
	}
	return cmp.Or(err, file.Sync())
}
