// Package support gathers what somebody needs to help with a bridge from afar. It reads nothing from
// the data folder, which holds keys and session tokens, and every part passes one filter for secrets.
package support

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/bridge/check"
	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/verdict"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/cmd/uabridge/internal/cli"
)

const (
	// patience is how long the bridge and the journal get to answer.
	patience = 20 * time.Second
	// minSecret keeps a header such as "1" or "true" from being hidden in every number and word.
	minSecret = 6
)

// Options say what is gathered.
type Options struct {
	ConfigPath string // "" for the default
	Version    string
	Offline    bool // the check tries nothing
}

// Write creates a zip at path, and returns what it lacks and why. The zip says that too.
func Write(ctx context.Context, path string, o Options) (lacking []string, err error) {
	redacted, err := config.Redact(o.ConfigPath)
	if err != nil {
		return nil, cli.Usage(err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w. Name a new file in a folder that you can write to", err)
	}
	b := &bundle{zip: zip.NewWriter(file), hide: hider(redacted.Secrets)}
	b.gather(ctx, o, redacted.YAML)
	if err := errors.Join(ctx.Err(), b.err, b.zip.Close(), file.Close()); err != nil {
		return nil, errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(path))
	}
	return b.lacking, nil
}

type bundle struct {
	zip     *zip.Writer
	hide    func(string) string
	lacking []string
	err     error
}

func (b *bundle) gather(ctx context.Context, o Options, yaml string) {
	b.add("config.yaml", yaml, nil)
	text, err := journal(ctx)
	b.add("journal.log", text, err)
	if cfg, err := config.Load(o.ConfigPath); err != nil {
		b.add("status, check and recent log", "", err)
	} else {
		b.gatherFrom(ctx, cfg, o.Offline)
	}
	host, _ := os.Hostname() // it stays empty if the system has none
	b.add("about.txt", fmt.Sprintf("uabridge %s on %s (%s/%s, %d cores), %s\n\n%s\n", o.Version, host,
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), time.Now().Format(time.RFC3339), strings.Join(b.lacking, "\n")), nil)
}

func (b *bundle) gatherFrom(ctx context.Context, cfg *config.Config, offline bool) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var log strings.Builder
	err := bridge.RecentLog(asking, cfg, &log)
	b.add("recent.log", log.String(), err)
	s, err := web.NewClient(cfg.HTTP).Status(asking)
	b.addJSON("status.json", verdict.Of(s), err)
	if offline {
		b.addJSON("check.json", check.Offline(cfg), nil)
	} else {
		b.addJSON("check.json", check.Run(ctx, cfg), nil)
	}
}

func (b *bundle) addJSON(name string, v any, missing error) {
	text, err := json.MarshalIndent(v, "", "  ")
	b.add(name, string(text), cmp.Or(missing, err))
}

func (b *bundle) add(name, text string, missing error) {
	if missing != nil {
		b.lacking = append(b.lacking, b.hide(fmt.Sprintf("Without %s: %v", name, missing)))
		return
	}
	w, err := b.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	if err == nil {
		_, err = io.WriteString(w, b.hide(text))
	}
	b.err = cmp.Or(b.err, err)
}

// journal has what the service logged before its last start, such as a crash.
func journal(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	text, err := exec.CommandContext(ctx, "journalctl", "--unit=uabridge", "--lines=10000", "--output=short-iso", "--quiet").Output()
	if err == nil && len(text) == 0 {
		err = errors.New("the journal shows this user nothing of the unit uabridge")
	}
	return string(text), err
}

// urlLogin also finds those that an earlier configuration had.
var urlLogin = regexp.MustCompile(`://[^\s/"]*@`)

// hider returns a function that takes secrets out of a text, as they are and as JSON writes them.
func hider(secrets []string) func(string) string {
	var spellings []string
	for _, secret := range secrets {
		if len(secret) >= minSecret {
			spellings = append(spellings, secret, inJSON(secret, true), inJSON(secret, false))
		}
	}
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, config.Hidden)
	}
	replacer := strings.NewReplacer(pairs...)
	return func(text string) string {
		return urlLogin.ReplaceAllLiteralString(replacer.Replace(text), "://"+config.Hidden+"@")
	}
}

func inJSON(text string, escapeHTML bool) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // a string can't fail
	return string(quoted.Bytes()[1 : quoted.Len()-len("\"\n")])
}
