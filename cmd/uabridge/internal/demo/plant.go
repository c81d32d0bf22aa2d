package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns"
)

// These agree with uabridge.yaml.
const (
	location      = "acme.cologne.press"
	source        = "line1"
	linePrefix    = uns.Prefix + location + "." + source + "."
	rawPrefix     = linePrefix + uns.ContractRaw + "."
	setpointTopic = linePrefix + "_setpoint.oven.temperature"
	alarmTopic    = linePrefix + uns.ContractEvent + ".oven"
	lineNode      = "Line"
	setpointNode  = "Setpoint"
)

// plantHolds is how long the server's queues last, as on a small PLC.
const plantHolds = 10 * time.Second

const (
	driveName = "conveyor.drive"
	driveType = "DriveState"
)

// plant puts a line on an OPC UA server, and tells the checker of each value before the server has it.
// One goroutine uses it at a time.
type plant struct {
	server  *sim.Server
	checker *promise.Checker
	line    line
	signals []signal
	shown   map[string]any // each signal's value on the server
	folders map[string]bool
	at      time.Time // of the latest tick
	alarmed bool
}

// newPlant adds the nodes and their first values. Nothing changes until run.
func newPlant(server *sim.Server, checker *promise.Checker) (*plant, error) {
	p := &plant{
		server: server, checker: checker, line: line{setpoint: usualSetpoint, heat: usualSetpoint},
		signals: signals(), shown: map[string]any{}, folders: map[string]bool{},
	}
	_, lineErr := server.Add(sim.Node{ID: lineNode, Folder: true})
	_, setpointErr := server.Add(sim.Node{ID: setpointNode, Value: usualSetpoint, Unit: "°C"})
	typeErr := server.AddType(sim.Type{ID: driveType, Fields: []sim.Field{
		{Name: driveFields[0], Type: "Int32"}, {Name: driveFields[1], Type: "Float"}, {Name: driveFields[2], Type: "Boolean"},
	}})
	err := errors.Join(lineErr, setpointErr, typeErr, p.add(driveName, sim.Node{Value: structure(p.line.drive())}))
	for _, s := range p.signals {
		err = errors.Join(err, p.add(s.name, sim.Node{Value: s.read(&p.line), Unit: s.unit}))
	}
	if err != nil {
		return nil, err
	}
	return p, p.show()
}

func structure(fields []any) sim.Structure {
	return sim.Structure{Type: driveType, Body: sim.Encode(fields...)}
}

// add adds a node and the folders above it. Other clients can't write it: the checker would take
// their value for one that the bridge made up.
func (p *plant) add(name string, node sim.Node) error {
	node.ID, node.Name, node.Parent, node.ReadOnly = name, name, lineNode, true
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		node.Parent, node.Name = name[:dot], name[dot+1:]
		if !p.folders[node.Parent] {
			p.folders[node.Parent] = true
			if err := p.add(node.Parent, sim.Node{Folder: true}); err != nil {
				return err
			}
		}
	}
	node.History = int(history.Seconds()) * ticksPerSecond
	_, err := p.server.Add(node)
	return err
}

// run moves the line until ctx ends.
func (p *plant) run(ctx context.Context) error {
	for pause(ctx, time.Second/ticksPerSecond) {
		if err := p.step(); err != nil {
			return fmt.Errorf("the simulated plant has failed: %w", err)
		}
	}
	return nil
}

func (p *plant) step() error {
	written, err := p.server.Get(setpointNode)
	if err != nil {
		return err
	}
	if setpoint, ok := written.(float64); ok && !math.IsNaN(setpoint) {
		p.line.setpoint = min(max(setpoint, 20), 400)
	}
	p.line.advance()
	return errors.Join(p.show(), p.showAlarm())
}

// show gives the server the values that are due and have changed: it would report no others.
func (p *plant) show() (err error) {
	p.at = time.UnixMilli(max(time.Now().UnixMilli(), p.at.UnixMilli()+1))
	for _, s := range p.signals {
		if p.line.tick%s.ticks != 0 {
			continue
		}
		if value := s.read(&p.line); value != p.shown[s.name] {
			p.shown[s.name] = value
			p.checker.Made(rawPrefix+s.name, p.at, value)
			err = errors.Join(err, p.server.SetAt(s.name, value, p.at, sim.Good))
		}
	}
	fields := p.line.drive()
	for i, field := range driveFields {
		p.checker.Made(rawPrefix+driveName+"."+field, p.at, fields[i])
	}
	return errors.Join(err, p.server.SetAt(driveName, structure(fields), p.at, sim.Good))
}

func (p *plant) showAlarm() error {
	if p.alarmed == p.line.offTarget() {
		return nil
	}
	p.alarmed = !p.alarmed
	event := sim.Event{Source: "oven", Alarm: "OffTarget", Active: p.alarmed, Severity: 100, Message: "The oven is on target again"}
	if p.alarmed {
		event.Severity, event.Message = 600, "The oven is more than 8 °C off target"
	}
	_, err := p.server.Emit(event)
	return err
}
