//go:build packages && boot

package packaging_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var (
	bootArch = flag.String("arch", "amd64", "the machine to boot: amd64 or arm64")
	kills    = flag.Int("kills", 5, "how often the power is cut")
	seed     = flag.Uint64("seed", rand.Uint64(), "of the power cuts")
)

// A box is a machine on which the deb is installed as the manual says, with a plant that counts.
type box struct {
	*machine
	plant *rig
}

func newBox(t *testing.T) box {
	r := newRig(t)
	b := box{newMachine(t, *bootArch, r), r}
	b.boot()
	config := strings.NewReplacer(r.server.Addr(), outsidePlant, r.uplink.Addr(), outsideBroker).Replace(string(r.config("/var/lib/uabridge")))
	b.run("dpkg --install /uabridge.deb\ncat >/etc/uabridge/uabridge.yaml <<EOF\n" + config + "EOF\nsystemctl enable uabridge\nsync\nsystemctl start uabridge")
	b.await("the first values arrive", func() bool { return r.checker.Counts().InFlight == 0 })
	r.startCounting()
	return b
}

// awaitCollecting waits until the bridge acknowledges values that are made from now on. The server has
// then forgotten them.
func (b box) awaitCollecting() {
	b.t.Helper()
	stats := b.plant.server.Stats
	before := stats().AcknowledgedValues
	b.await("the bridge empties the server's queues", func() bool { return stats().AcknowledgedValues > before+50 && stats().Queued < 200 })
}

func TestBootedTheServiceIsConfinedReloadsAndIsRestartedWhenFrozen(t *testing.T) {
	b := newBox(t)
	t.Log(b.run("uname -srm; systemctl --version"))
	pid := b.property("MainPID")
	process := b.run("cat /proc/" + pid + "/status /proc/" + pid + "/mounts")
	for _, want := range []string{"Uid:\t" + b.run("id -u uabridge"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", " / ext4 ro,"} {
		if !strings.Contains(process, want) {
			t.Errorf("the bridge's process lacks %q:\n%s", want, process)
		}
	}

	b.run("echo 'heartbeat: 7s' >>/etc/uabridge/uabridge.yaml; systemctl reload uabridge")
	b.await("the bridge reloads", func() bool { return strings.Contains(read(t, b.console), "the configuration is applied") })
	b.awaitCollecting()
	t.Log(b.run("busybox start-stop-daemon -S -c uabridge -p /none -x /usr/bin/uabridge -- status || [ $? = 1 ]"))

	b.plant.uplink.Cut()
	b.awaitCollecting()
	b.run("kill -STOP " + pid)
	b.await("the watchdog ends the bridge", func() bool {
		return strings.Contains(read(t, b.console), "Failed with result 'watchdog'")
	})
	if b.property("ActiveState") == "failed" {
		t.Fatalf("systemd leaves the bridge stopped, after the status %s", b.property("ExecMainStatus"))
	}
	b.awaitCollecting()
	if restarts := b.property("NRestarts"); restarts != "1" {
		t.Errorf("systemd restarted the bridge %s times, want once", restarts)
	}
	b.plant.finish()

	b.run("systemctl stop uabridge")
	if result := b.property("Result"); result != "success" {
		t.Errorf("a stop ended with %q", result)
	}
	b.run("echo 'nonsense: 1' >>/etc/uabridge/uabridge.yaml; ! systemctl start uabridge")
	if state := b.property("ActiveState"); state != "failed" {
		t.Errorf("with a bad configuration the service is %s, want it left stopped", state)
	}
}

// Unless the plant restarts, it keeps what isn't acknowledged, so no gap is allowed: a value that the
// bridge acknowledged and didn't keep is then missing.
func TestBootedPowerCutsLoseNothingAcknowledgedAndLeaveNoUnannouncedGap(t *testing.T) {
	t.Log("seed", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	b := newBox(t)
	r := b.plant
	starting, collected := 5*time.Second, true // how long the last start took, and whether it got so far
	for n := 1; n <= *kills; n++ {
		var story []string
		if random.IntN(3) > 0 {
			r.uplink.Cut()
			story = append(story, "no broker")
		} else {
			r.uplink.Restore()
		}
		if collected {
			b.awaitCollecting()
			time.Sleep(time.Duration(random.Int64N(int64(3 * time.Second))))
		} else {
			time.Sleep(time.Duration(random.Int64N(int64(starting))))
			story = append(story, "while starting")
		}
		b.kill()
		killed := time.Now()

		plantRestarts, in1970 := n%7 == 3, n%5 == 2
		if plantRestarts {
			r.server.Restart()
			story = append(story, "the plant restarts too")
		}
		if in1970 {
			b.boot("systemd.clock_usec=3600000000") // systemd would otherwise move the clock to the day it was built
			if year := b.run("date +%Y"); year != "1970" {
				t.Fatalf("the machine booted in %s", year)
			}
			story = append(story, "next boot in 1970")
		} else {
			b.boot()
		}
		// A start runs to its end around a restart of the plant, which keeps the allowed gap narrow.
		if collected = plantRestarts || in1970 || n%7 == 2 || random.IntN(2) == 0; collected {
			booted := time.Now()
			b.awaitCollecting()
			starting = time.Since(booted)
		}
		if plantRestarts {
			r.checker.Allow("subscription_lost", killed.Add(-10*time.Second), time.Now())
		}
		if in1970 && n%2 == 1 {
			b.run(fmt.Sprint("date -s @", time.Now().Unix()))
			story = append(story, "then the clock is set")
		}
		t.Logf("cut %d (%s): %+v", n, strings.Join(story, ", "), r.checker.Counts())
	}
	b.awaitCollecting()
	r.stopCount()
	r.uplink.Restore()
	must(t, r.checker.Await(emulatedPatience))
	counts, acknowledged := r.checker.Counts(), r.server.Stats().AcknowledgedValues
	if counts.Delivered < acknowledged || counts.Unclaimed > 0 {
		t.Errorf("the plant was acknowledged %d values, and the UNS has %+v", acknowledged, counts)
	}
	t.Logf("%d cuts; %d values acknowledged; %+v", *kills, acknowledged, counts)
}
