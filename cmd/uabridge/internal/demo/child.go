package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/web"
)

// child runs the bridge as a process, and restarts it as systemd would. It is the status page's
// web.Bridge, so that the page stays up while the bridge is dead.
type child struct {
	program, config string
	restartDelay    time.Duration
	log             zerolog.Logger
	output          *output

	mu      sync.Mutex
	process *os.Process // nil between two runs, and once it is killed
	client  *web.Client // nil until the process serves its status
}

// run keeps the bridge running until ctx ends. It fails if the bridge does.
func (c *child) run(ctx context.Context) error {
	for {
		if err := c.runOnce(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if !pause(ctx, c.restartDelay) {
			return nil
		}
		c.output.line("The bridge starts again.")
	}
}

func (c *child) runOnce(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, c.program, "run", "-c", c.config, "--tethered")
	tether, inErr := cmd.StdinPipe()
	logged, outErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return fmt.Errorf("the bridge can't be started: %w\n"+
			"Under an emulator, give --bridge a script that runs uabridge in that emulator", err)
	}
	defer tether.Close()
	c.mu.Lock()
	c.process = cmd.Process
	c.mu.Unlock()

	lastWords := c.follow(logged)
	err := cmd.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	killed := c.process == nil
	c.process, c.client = nil, nil
	// A signal from someone else's shell is as good as the button.
	if !killed && cmd.ProcessState.ExitCode() > 0 {
		return fmt.Errorf("the bridge has failed (%w):\n%s", err, lastWords)
	}
	return nil
}

// follow reads the bridge's log to its end. It returns what wasn't JSON: the error that ended it.
func (c *child) follow(logged io.Reader) string {
	const enough = 8 << 10
	var plain strings.Builder
	lines := bufio.NewReader(logged)
	for {
		line, err := lines.ReadBytes('\n')
		var entry struct{ Message, Address string }
		if json.Unmarshal(line, &entry) == nil {
			c.log.Debug().RawJSON("bridge", line[:len(line)-1]).Send()
		} else if plain.Len() < enough {
			plain.Write(line)
		}
		if entry.Message == "serving the status page" {
			c.mu.Lock()
			c.client = web.NewClient(config.HTTP{Listen: entry.Address})
			c.mu.Unlock()
		}
		if err != nil {
			return strings.TrimSpace(plain.String())
		}
	}
}

// kill ends the process without warning, unless there is none.
func (c *child) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && c.process.Kill() == nil {
		c.output.line("The bridge is killed: kill -9 %d.", c.process.Pid)
		c.process, c.client = nil, nil
	}
}

// serving returns nil while the bridge is down.
func (c *child) serving() *web.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client
}

// Status relays the bridge's status, or says that it is down.
func (c *child) Status() status.Status {
	if client := c.serving(); client != nil {
		if s, err := client.Status(context.Background()); err == nil {
			return s
		}
	}
	const down = "The bridge is down. The demo starts it again in a moment."
	return status.Status{NowMS: time.Now().UnixMilli(), Spool: status.Spool{Problem: down}, UNS: status.UNS{Problem: down}}
}

// Tags relays the bridge's tags. It has none while it is down.
func (c *child) Tags(q status.TagQuery) status.TagPage {
	if client := c.serving(); client != nil {
		if page, err := client.Tags(context.Background(), q); err == nil {
			return page
		}
	}
	return status.TagPage{}
}

// Day relays the bridge's last day. It has none while it is down.
func (c *child) Day() status.Day {
	if client := c.serving(); client != nil {
		if day, err := client.Day(context.Background()); err == nil {
			return day
		}
	}
	return status.Day{}
}
