package rig

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/uabridge/uabridge/internal/promise"
	"github.com/uabridge/uabridge/opcua/sim"
)

// plant is the simulated servers. All their tags change together, in steps.
type plant struct {
	tags      []tag
	servers   []*sim.Server
	variables []*sim.Variable
	series    *promise.Series
	values    []any
	made      atomic.Int64
	stop      func() // ends the changes, and waits for that
}

func (r *Rig) startPlant() {
	p := &r.plant
	p.tags, p.values, p.stop = makeTags(r.Setup), make([]any, r.Tags), func() {}
	topics := make([]string, r.Tags)
	for i, t := range p.tags {
		if i*r.Sources/r.Tags == len(p.servers) && !r.addServer() {
			return
		}
		variable, err := p.servers[len(p.servers)-1].Add(sim.Node{
			ID: t.Node, Name: t.Name, Parent: t.parent, Value: value(i, 0), Unit: kinds[i%len(kinds)].unit,
		})
		r.check(err)
		p.variables, topics[i] = append(p.variables, variable), t.Topic
	}
	p.series = r.checker.Series(topics, value)
}

func (r *Rig) addServer() bool {
	var o sim.Options
	if r.Encrypted {
		o.Security = []string{"Basic256Sha256/SignAndEncrypt"}
	}
	server, err := sim.Start(o)
	if !r.check(err) {
		return false
	}
	r.closers = append(r.closers, server.Close)
	r.plant.servers = append(r.plant.servers, server)
	_, err = server.Add(sim.Node{ID: "Line", Folder: true})
	for i := 0; i < r.Machines && err == nil; i++ {
		_, err = server.Add(sim.Node{ID: "Line." + sourceName(i), Parent: "Line", Folder: true})
	}
	return r.check(err)
}

// step changes every tag once.
func (r *Rig) step(now time.Time) {
	p := &r.plant
	n, at := p.series.Next(now)
	for i := range p.values {
		p.values[i] = value(i, n)
	}
	if r.tap != nil {
		r.tap.expect(at)
	}
	for i, server := range p.servers {
		from, to := i*r.Tags/r.Sources, (i+1)*r.Tags/r.Sources
		r.check(server.SetMany(p.variables[from:to], p.values[from:to], at))
	}
	p.made.Add(int64(r.Tags))
}

// Produce changes every tag once a period, from now until Pause. Steps that are late are made up for.
func (r *Rig) Produce(period time.Duration) {
	r.Pause()
	ctx, cancel := context.WithCancel(r.ctx)
	stopped := make(chan struct{})
	r.plant.stop = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		for next := time.Now().Add(period); sleep(ctx, time.Until(next)); next = next.Add(period) {
			r.step(next)
		}
	}()
}

// Pause ends the changes.
func (r *Rig) Pause() { r.plant.stop() }

// Made counts the values that the plant has made.
func (r *Rig) Made() int64 { return r.plant.made.Load() }

// Server returns the first source's server.
func (r *Rig) Server() *sim.Server { return r.plant.servers[0] }

// Served is what the plant's servers have sent, and how many of the values were acknowledged.
type Served struct{ Notifications, Values, Acknowledged int64 }

// Served adds up all servers.
func (r *Rig) Served() (total Served) {
	for _, server := range r.plant.servers {
		s := server.Stats()
		total.Notifications += int64(s.Notifications)
		total.Values += s.Values
		total.Acknowledged += s.AcknowledgedValues
	}
	return total
}
