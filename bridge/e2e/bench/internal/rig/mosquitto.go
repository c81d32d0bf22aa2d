package rig

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/uabridge/uabridge/internal/cable"
)

// Mosquitto returns the path of that broker, or "". Debian has it outside a user's PATH.
func Mosquitto() string {
	usual, _ := exec.LookPath("mosquitto")
	debian, _ := exec.LookPath("/usr/sbin/mosquitto")
	return cmp.Or(usual, debian)
}

// startMosquitto leaves it with its default settings, and without a subscriber.
func (r *Rig) startMosquitto() {
	if r.MQTT+r.Sparkplug == 0 {
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !r.check(err) || !r.check(listener.Close()) {
		return
	}
	address := listener.Addr().(*net.TCPAddr)
	file := filepath.Join(r.dir, "mosquitto.conf")
	r.check(os.WriteFile(file, fmt.Appendf(nil, "listener %d 127.0.0.1\nallow_anonymous true\n", address.Port), 0o600))
	r.spawn(exec.Command(Mosquitto(), "-c", file))
	r.Await("Mosquitto listens", func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && r.check(conn.Close())
	})
	if r.mosquitto = address.String(); r.RoundTrip == 0 {
		return
	}
	if uplink, err := cable.New(r.mosquitto); r.check(err) {
		uplink.SetSpeed(cable.Speed{Delay: r.RoundTrip / 2})
		r.mosquitto, r.closers = uplink.Addr(), append(r.closers, uplink.Close)
	}
}
