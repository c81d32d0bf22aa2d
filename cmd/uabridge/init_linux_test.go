package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uabridge/uabridge/opcua/sim"
)

// dialogue is a person at a terminal on which init runs.
type dialogue struct {
	*newcomer
	keyboard, terminal *os.File
	screen             string
	read               int // how much of the screen has been answered
	interrupt          func()
	status             chan int
}

func (n *newcomer) sitDown(args ...string) *dialogue {
	d := &dialogue{newcomer: n, status: make(chan int, 1)}
	d.keyboard, d.terminal = openTerminal(n.T)
	ctx, cancel := context.WithCancel(n.Context())
	d.interrupt = cancel
	go func() {
		d.status <- execute(ctx, append([]string{"init", "-c", n.path}, args...), d.terminal, d.terminal, d.terminal)
	}()
	return d
}

func (d *dialogue) await(text string) {
	d.Helper()
	d.must(d.keyboard.SetReadDeadline(time.Now().Add(time.Minute)))
	for buffer := make([]byte, 4096); !strings.Contains(d.screen[d.read:], text); {
		size, err := d.keyboard.Read(buffer)
		if d.screen += string(buffer[:size]); err != nil {
			d.Fatalf("waited in vain for %q (%v):\n%s", text, err, d.screen)
		}
	}
	d.read += strings.Index(d.screen[d.read:], text) + len(text)
}

func (d *dialogue) answer(question, line string) {
	d.Helper()
	d.await(question)
	_, err := fmt.Fprintln(d.keyboard, line)
	d.must(err)
}

func (d *dialogue) echoes() bool {
	state, err := unix.IoctlGetTermios(int(d.terminal.Fd()), unix.TCGETS)
	d.must(err)
	return state.Lflag&unix.ECHO != 0
}

// awaitPassword waits for the moment that a person needs to react.
func (d *dialogue) awaitPassword() {
	d.Helper()
	d.await("Password")
	for deadline := time.Now().Add(time.Minute); d.echoes(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatal("the password would be shown")
		}
	}
}

func (d *dialogue) logIn(user, password string) {
	d.Helper()
	d.answer("user to log in as", user)
	d.awaitPassword()
	d.answer("", password)
}

func (d *dialogue) ends(want int) {
	d.Helper()
	if got := <-d.status; got != want {
		d.Fatalf("ended with %d, not %d:\n%s", got, want, d.screen)
	}
}

func TestInitOnATerminalAsksUntilItWorks(t *testing.T) {
	t.Parallel()
	const password = " s3cret #${x} "
	n := newNewcomer(t, sim.Options{
		Security: sim.Policies(), Users: map[string]string{"bridge": password}, Faults: sim.Faults{UnknownClients: sim.ClientsRefused},
	})
	dir := filepath.Dir(n.path)
	d := n.sitDown(n.plant.Addr(), "--listen", "0")
	d.answer("[line1]", "line 1")
	d.answer("use only a-z", "")
	d.answer("same fingerprint", "y")
	d.logIn("bridge", "not-this")
	d.await("doesn't seem to trust our certificate")
	ours, err := os.ReadFile(filepath.Join(dir, "uabridge.der"))
	n.must(err)
	n.plant.TrustClient(ours)
	d.answer("Press Enter", "")
	d.await("refused the user")
	d.logIn("", password)
	d.answer("3  Press/", "1")
	d.answer("has no variables", "3/")
	d.answer("1  Oven/", "1")
	d.answer("location", "umh.v1.acme")
	d.answer("write acme", "acme")
	d.answer("broker", n.broker.Addr())
	d.await("uabridge tail")
	d.ends(0)

	if source := n.source(); source.Password != password || source.Tags[0].Node.String() != "nsu=urn:plant;s=Press.Oven" {
		t.Errorf("%+v", source)
	}
	if all := d.screen + n.text(); strings.Contains(all, "s3cret") || strings.Contains(all, "not-this") {
		t.Errorf("a password is shown:\n%s", all)
	}
	if info, err := os.Stat(filepath.Join(dir, "line1.password")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the password file: %v, %v", info, err)
	}
	n.says(n.run(0, "check"), "line1: no loss if")
}

func TestInitOnATerminalTakesNoForAnAnswer(t *testing.T) {
	t.Parallel()
	for question, security := range map[string][]string{"Connect all the same?": nil, "do you trust it?": {"Basic256Sha256"}} {
		n := newNewcomer(t, sim.Options{Security: security})
		n.file("uabridge.yaml", "mine")
		d := n.sitDown(n.plant.Addr(), "--name", "a")
		d.answer("Replace it?", "")
		d.ends(2)
		d = n.sitDown(n.plant.Addr(), "--name", "a")
		d.answer("Replace it?", "y")
		d.answer(question, "")
		if d.ends(1); n.text() != "mine" || n.plant.Stats().SessionsCreated != 0 {
			t.Errorf("after no to %q:\n%s", question, n.text())
		}
	}
}

func TestAnInterruptAtThePasswordRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{Users: map[string]string{"bridge": "p"}})
	d := n.sitDown(n.plant.Addr(), "--name", "a", "--security", "none", "--username", "bridge")
	d.awaitPassword()
	d.interrupt()
	if d.ends(1); !d.echoes() {
		t.Error("the terminal no longer shows what is typed")
	}
}

func TestInitOnATerminalOffersFoldersOfOneShapeAsMachines(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, sim.Options{})
	n.addHall()
	d := n.sitDown(n.plant.Addr(), "--name", "plc", "--security", "none", "--location", "acme", "--broker", n.broker.Addr())
	d.answer("Which to forward", "Hall")
	d.answer("Make them machines", "y")
	d.answer("[press_1]", "")
	d.answer("[press_2]", "press_1")
	d.answer("already the location", "line2.press")
	d.await("uabridge tail")
	d.ends(0)
	source := n.source()
	n.says(fmt.Sprint(source.Places(), len(source.Tags), source.Tags[0].Exclude), "[plc press_1 line2.press] 5 [Press 1.** Press 2.**]")
}
