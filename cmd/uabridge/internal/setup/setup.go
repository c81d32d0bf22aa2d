// Package setup is the init command: it connects to a server, asks what the flags don't say, and
// writes a configuration. The configuration's own reader validates every answer.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

const (
	defaultFile = "uabridge.yaml"
	// ServiceConfigDir is where the packaged service reads its file.
	ServiceConfigDir = "/etc/uabridge"
	// ServiceDataDir is the only folder in which the packaged service may write.
	ServiceDataDir = "/var/lib/uabridge"
)

// Options are the command's flags. What they leave empty is asked for.
type Options struct {
	Path                   string // of the file to write
	Connection             opcua.Options
	PasswordFile           string
	ServerCertificate      string // a file
	Name, Location, Listen string
	DataDir                string
	Sparkplug, PrimaryHost string // the first as GROUP/NODE
	Brokers, Folders       []string
	Machines               []string // each as LOCATION=FOLDER
	Force                  bool     // replace existing files without asking
}

// Result describes the configuration that was written.
type Result struct {
	Path          string
	TopicPrefix   string
	OnlySparkplug bool // which tail can't read
	ForService    bool // the packaged service can run it as it is
}

// setup is one run: the Options, filled up with the answers.
type setup struct {
	Options
	cli.Prompt

	userGiven   bool            // by a flag, so it isn't asked for
	typed       bool            // the password came from the keyboard, and needs a file
	replaceable map[string]bool // the existing files that may be written over
	product     string
	picks       []pick
	machines    []machine
	lists       []*list
}

// Run writes a configuration.
func Run(ctx context.Context, o Options, prompt cli.Prompt) (Result, error) {
	o.Path = cmp.Or(o.Path, defaultFile)
	s := &setup{Options: o, Prompt: prompt, userGiven: o.Connection.Username != "", replaceable: map[string]bool{}}
	err := s.run(ctx)
	if errors.Is(err, cli.ErrInterrupted) {
		err = fmt.Errorf("%w; no configuration was written", err)
	}
	prefix := uns.Prefix + s.Location
	if len(s.machines) == 0 {
		prefix += "." + s.Name
	}
	return Result{
		Path: s.Path, TopicPrefix: s.topicPrefix(prefix), OnlySparkplug: s.Sparkplug != "" && !s.hasKafka(),
		ForService: s.DataDir == ServiceDataDir && filepath.Clean(s.Path) == filepath.Join(ServiceConfigDir, defaultFile),
	}, err
}

func (s *setup) run(ctx context.Context) error {
	if err := s.checkFlags(); err != nil {
		return cli.Usage(err)
	}
	if err := s.mayReplace(ctx, s.Path); err != nil {
		return err
	}
	if err := s.askServer(ctx); err != nil {
		return err
	}
	if err := s.askPlace(ctx); err != nil {
		return err
	}
	return s.save(ctx)
}

// checkFlags refuses what it can before a server is contacted.
func (s *setup) checkFlags() error {
	if err := s.findDataDir(); err != nil {
		return err
	}
	for _, flag := range s.Machines {
		location, folder, _ := strings.Cut(flag, "=")
		if folder == "" || location == "ns" || location == "nsu" {
			return fmt.Errorf("--machine %s: write LOCATION=FOLDER, such as line1.press=Hall/Press1", flag)
		}
		s.machines = append(s.machines, machine{location: strings.TrimSpace(location)})
	}
	if err := s.checkSparkplug(); err != nil {
		return err
	}
	switch err := s.validate(); {
	case err != nil || s.Interactive():
		return err
	case s.Location == "" || len(s.Brokers) == 0:
		return errors.New("there is no terminal to ask on: give --location, such as acme.cologne.press, " +
			"and --broker, such as umh.example:9092")
	case s.Connection.Username != "" && s.PasswordFile == "":
		return errors.New("there is no terminal to ask for the password on: give --password-file")
	}
	return nil
}

func (s *setup) findDataDir() error {
	dir, err := filepath.Abs(filepath.Dir(s.Path))
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s: make it, or name another file with -c", dir)
	}
	switch {
	case s.DataDir != "":
		s.DataDir, err = filepath.Abs(s.DataDir)
	case dir == ServiceConfigDir:
		s.DataDir = ServiceDataDir
	default:
		s.DataDir = "data"
	}
	return err
}

// beside resolves a path as the configuration will.
func (s *setup) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.Path), path)
}

// mayReplace returns nil if there is no such file, or if its owner lets it go.
func (s *setup) mayReplace(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if s.Force || s.Confirm(ctx, path+" exists. Replace it?") {
		s.replaceable[path] = true
		return nil
	}
	return cli.Usage(fmt.Errorf("%s exists and was left as it is. Name another file with -c, or replace it with --force", path))
}

// validated returns a check that takes an answer into a field.
func (s *setup) validated(set func(answer string), example string) func(string) error {
	return func(answer string) error {
		if answer == "" {
			return errors.New("this is needed; for example: " + example)
		}
		set(answer)
		return s.validate()
	}
}

func (s *setup) askName(ctx context.Context) (err error) {
	usual := "line1"
	if address, err := url.Parse(s.Connection.Endpoint); err == nil && net.ParseIP(address.Hostname()) == nil {
		if host, _, _ := strings.Cut(address.Hostname(), "."); host != "localhost" && uns.CheckLocation(host) == nil {
			usual = host
		}
	}
	if s.Name == "" && s.Interactive() {
		_, err = s.Ask(ctx, "A name for this server in topics", usual, s.validated(func(name string) { s.Name = name }, usual))
	}
	s.Name = cmp.Or(s.Name, usual)
	return err
}

func (s *setup) askPlace(ctx context.Context) (err error) {
	if s.Location == "" {
		_, err = s.Ask(ctx, "The server's location, as enterprise.site.area", "",
			s.validated(func(location string) { s.Location = location }, "acme.cologne.press"))
	}
	if err == nil && len(s.Brokers) == 0 {
		_, err = s.Ask(ctx, "The Kafka broker, as HOST:PORT, or the MQTT broker, as mqtt://HOST:PORT", "",
			s.validated(func(list string) { s.Brokers = strings.Split(strings.ReplaceAll(list, ", ", ","), ",") }, "umh.example:9092"))
	}
	return err
}
