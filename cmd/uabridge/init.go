package main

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
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/opcua/term"
	"github.com/uabridge/uabridge/uns"
)

const (
	initDefaultFile = "uabridge.yaml"
	// The packaged service reads its file from the first, and may write only in the second.
	serviceConfigDir = "/etc/uabridge"
	serviceDataDir   = "/var/lib/uabridge"
)

func init() { commands = append(commands, initCommand) }

// setup is the init command: its flags, filled up with the answers.
type setup struct {
	*app
	connect                *connectFlags
	name, location, listen string
	dataDir                string // as the file is to say it
	serverCertificate      string
	brokers, folders       []string
	force                  bool

	replaceable map[string]bool // the existing files that may be written over

	path    string // of the file to write
	asks    bool   // a person is there to answer
	options opcua.Options
	typed   bool // the password came from the keyboard, and needs a file
	product string
	picks   []pick
}

func initCommand(app *app) *cobra.Command {
	s := &setup{app: app, replaceable: map[string]bool{}}
	cmd := &cobra.Command{
		Use:   "init ENDPOINT",
		Short: "Write a working configuration for a server",
		Long: `Finds the server's security, walks through trust on both sides, logs in, offers the server's
folders, and writes a commented configuration to ./uabridge.yaml, or to the file that -c names.

On a terminal it asks for what the flags don't say. In a script it needs --location, --broker and
--folder, and for a secured server --fingerprint, --server-certificate or --ca-file.`,
		Example: `  uabridge init opc.tcp://plc1:4840
  sudo uabridge init plc1 -c /etc/uabridge/uabridge.yaml      for the packaged service
  uabridge init plc1 --location acme.cologne --broker umh:9092 --folder Motors --fingerprint 3F:A2:…:9C`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(cmd.Context(), args[0]) },
	}
	s.connect = addConnectFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.name, "name", "", "the source's `NAME`, the last level of its topics (default: from the host, or line1)")
	flags.StringVar(&s.location, "location", "", "the `PLACE` in the namespace, such as acme.cologne.press")
	flags.StringSliceVar(&s.brokers, "broker", nil, "a Kafka broker as `HOST:PORT`; may be repeated")
	flags.StringArrayVar(&s.folders, "folder", nil, "a `FOLDER` to forward: a path such as PLC_1/Motors, a node id, or all; may be repeated")
	flags.StringVar(&s.dataDir, "data-dir", "", "the `DIR` for the spool and certificates (default: data beside the file; "+
		serviceDataDir+" for a file in "+serviceConfigDir+")")
	flags.StringVar(&s.listen, "listen", "", "serve the status page at this loopback `ADDRESS`, as a second bridge on one computer must")
	flags.StringVar(&s.serverCertificate, "server-certificate", "", "trust the server certificate in this `FILE`")
	flags.BoolVar(&s.force, "force", false, "replace the file if it exists")
	cmd.MarkFlagsMutuallyExclusive("server-certificate", "fingerprint")
	return cmd
}

func (s *setup) run(ctx context.Context, endpoint string) error {
	if err := s.readFlags(endpoint); err != nil {
		return usageError{err}
	}
	if err := s.mayReplace(ctx, s.path); err != nil {
		return err
	}
	if err := s.meetServer(ctx); err != nil {
		return err
	}
	if err := s.askPlace(ctx); err != nil {
		return err
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	s.printNextSteps()
	return nil
}

// readFlags refuses what it can before a server is troubled.
func (s *setup) readFlags(endpoint string) (err error) {
	s.path, s.asks = cmp.Or(s.configPath, initDefaultFile), isTerminal(s.stdin)
	if s.options, err = s.connect.options(endpoint); err != nil {
		return err
	}
	if err := s.findDataDir(); err != nil {
		return err
	}
	switch err := s.vet(); {
	case err != nil || s.asks:
		return err
	case s.location == "" || len(s.brokers) == 0:
		return errors.New("there is no terminal to ask on: give --location, such as acme.cologne.press, " +
			"and --broker, such as umh.example:9092")
	case s.options.Username != "" && s.connect.passwordFile == "":
		return errors.New("there is no terminal to ask for the password on: give --password-file")
	}
	return nil
}

func (s *setup) findDataDir() error {
	dir, err := filepath.Abs(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s: make it, or name another file with -c", dir)
	}
	switch {
	case s.dataDir != "":
		s.dataDir, err = filepath.Abs(s.dataDir)
	case dir == serviceConfigDir:
		s.dataDir = serviceDataDir
	default:
		s.dataDir = "data"
	}
	return err
}

// beside resolves a path as the configuration will.
func (s *setup) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.path), path)
}

// mayReplace returns nil if there is no such file, or if its owner lets it go.
func (s *setup) mayReplace(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if s.force || s.confirm(ctx, path+" exists. Replace it?") {
		s.replaceable[path] = true
		return nil
	}
	return usageError{fmt.Errorf("%s exists and was left as it is. Name another file with -c, or replace it with --force", path)}
}

// vetted returns a check that takes an answer into a field.
func (s *setup) vetted(set func(answer string), example string) func(string) error {
	return func(answer string) error {
		if answer == "" {
			return errors.New("this is needed; for example: " + example)
		}
		set(answer)
		return s.vet()
	}
}

func (s *setup) askName(ctx context.Context) (err error) {
	usual := "line1"
	if address, err := url.Parse(s.options.Endpoint); err == nil && net.ParseIP(address.Hostname()) == nil {
		if host, _, _ := strings.Cut(address.Hostname(), "."); host != "localhost" && uns.CheckLocation(host) == nil {
			usual = host
		}
	}
	if s.name == "" && s.asks {
		_, err = s.ask(ctx, "A name for this server in topics", usual, s.vetted(func(name string) { s.name = name }, usual))
	}
	s.name = cmp.Or(s.name, usual)
	return err
}

func (s *setup) askPlace(ctx context.Context) (err error) {
	if s.location == "" {
		_, err = s.ask(ctx, "Its location, as enterprise.site.area", "",
			s.vetted(func(location string) { s.location = location }, "acme.cologne.press"))
	}
	if err == nil && len(s.brokers) == 0 {
		_, err = s.ask(ctx, "The Kafka broker, as HOST:PORT", "",
			s.vetted(func(list string) { s.brokers = strings.Split(strings.ReplaceAll(list, ", ", ","), ",") }, "umh.example:9092"))
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

func (s *setup) printNextSteps() {
	flag := ""
	if plainWord.MatchString(s.configPath) {
		flag = " -c " + s.configPath
	} else if s.configPath != "" {
		flag = " -c '" + strings.ReplaceAll(s.configPath, "'", `'\''`) + "'"
	}
	run := "uabridge run" + flag
	if s.dataDir == serviceDataDir && filepath.Clean(s.path) == filepath.Join(serviceConfigDir, initDefaultFile) {
		run = "systemctl enable --now uabridge"
	}
	fmt.Fprintf(s.stdout, "Wrote %s. Its topics start with %s%s.%s. Next:\n", term.Safe(s.path), uns.Prefix, s.location, s.name)
	steps := [][2]string{
		{"uabridge check" + flag, "try it, and see what the server guarantees"},
		{run, "forward the values"},
		{"uabridge tail" + flag, "watch them arrive"},
	}
	for _, step := range steps {
		fmt.Fprintf(s.stdout, "  %-*s   # %s\n", max(len(steps[0][0]), len(run)), term.Safe(step[0]), step[1])
	}
}
