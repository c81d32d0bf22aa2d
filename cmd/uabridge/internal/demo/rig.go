package demo

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/bridge/web"
	"github.com/uabridge/uabridge/internal/cable"
	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/internal/station"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

//go:embed uabridge.yaml
var configTemplate string

const (
	usualPage = "127.0.0.1:8480"
	anyPort   = "127.0.0.1:0"
)

// rig is all that the demo sets up. It is the status page's web.Demo.
type rig struct {
	output        *output
	dir           string
	checker       *promise.Checker
	plant         *plant
	station       *workstation
	broker        *broker.Broker
	cable, uplink fault
	bridge        *child
	page          *web.Server
	arrivals      arrivals
	closers       []func()
}

// build sets everything up, and starts nothing that moves. Call close even after an error.
func (s *rig) build(o Options) (err error) {
	if s.dir, err = os.MkdirTemp("", "uabridge-demo-"); err != nil {
		return fmt.Errorf("the demo needs a temporary folder: %w. Name another place in TMPDIR", err)
	}
	s.closers = append(s.closers, func() {
		if err := os.RemoveAll(s.dir); err != nil {
			o.Log.Warn().Err(err).Msg("the demo's folder is left behind")
		}
	})
	s.checker = promise.New()
	s.bridge = &child{
		program: o.Program, config: filepath.Join(s.dir, "bridge.yaml"),
		restartDelay: 2 * o.beat(), log: o.Log, output: s.output,
	}
	if err := errors.Join(s.buildPlant(), s.buildBroker()); err != nil {
		return err
	}
	if err := s.servePage(o); err != nil {
		return err
	}
	// Other clients go past the cables, and so see what the bridge's faults do to the UNS.
	return errors.Join(
		s.writeConfig(s.bridge.config, s.cable.Addr(), s.uplink.Addr(), anyPort),
		s.writeConfig(s.clientConfig(), s.plant.server.Addr(), s.broker.Addr(), s.page.Addr()))
}

func (s *rig) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *rig) buildPlant() error {
	server, err := sim.Start(sim.Options{MaxQueueSize: int(plantHolds.Seconds()) * ticksPerSecond})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, server.Close)
	if s.plant, err = newPlant(server, s.checker); err != nil {
		return err
	}
	if s.station, err = newWorkstation(server); err != nil {
		return err
	}
	s.closers = append(s.closers, s.station.mes.Close)
	return s.addCable(&s.cable, server.Addr(), "The PLC's cable is pulled.", "The PLC's cable is plugged in again.")
}

func (s *rig) buildBroker() (err error) {
	// The broker frees memory only by whole segments.
	s.broker, err = broker.Start(broker.Options{Partitions: 1, Settings: map[string]string{"segment.bytes": "1048576"}})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.broker.Close)
	return s.addCable(&s.uplink, s.broker.Addr(), "The uplink is cut: the broker is out of reach.", "The uplink is back.")
}

func (s *rig) addCable(f *fault, target, begins, ends string) (err error) {
	if f.Cable, err = cable.New(target); err != nil {
		return err
	}
	f.output, f.begins, f.ends = s.output, begins, ends
	s.closers = append(s.closers, f.Close)
	return nil
}

func (s *rig) servePage(o Options) (err error) {
	addresses := []string{usualPage, anyPort}
	if o.Listen != "" {
		addresses = []string{o.Listen}
	}
	for _, address := range addresses {
		s.page, err = web.Start(config.HTTP{Listen: address}, web.Options{Bridge: s.bridge, Demo: s, Log: o.Log})
		if err == nil {
			s.closers = append(s.closers, s.page.Close)
			return nil
		}
	}
	// web's own advice is about a configuration, which the demo's user doesn't have.
	if cause := errors.Unwrap(err); cause != nil {
		return fmt.Errorf("the status page can't be served: %w. Give --listen another address", cause)
	}
	return err
}

func (s *rig) clientConfig() string { return filepath.Join(s.dir, "uabridge.yaml") }

func (s *rig) writeConfig(path, plant, broker, listen string) error {
	parts := map[string]string{
		"plant": plant, "broker": broker, "listen": listen,
		"handshakes": station.SourceYAML(), "calls": s.station.mes.CallsYAML(location, source),
	}
	return os.WriteFile(path, []byte(os.Expand(configTemplate, func(part string) string { return parts[part] })), 0o600)
}

// State counts the values, and says which faults are on.
func (s *rig) State() web.DemoState {
	counts := s.checker.Counts()
	return web.DemoState{
		Made: counts.Made, Delivered: counts.Delivered, InFlight: counts.InFlight, Announced: counts.Announced, Lost: counts.Missing,
		CablePulled: s.cable.active(), UplinkCut: s.uplink.active(), BridgeDown: s.bridge.serving() == nil,
	}
}

// Press does what one of the page's buttons says.
func (s *rig) Press(action string) error {
	switch action {
	case "cable":
		s.cable.set(!s.cable.active())
	case "uplink":
		s.uplink.set(!s.uplink.active())
	case "kill":
		s.bridge.kill()
	default:
		return fmt.Errorf("the demo has no button %q", action)
	}
	return nil
}
