package rig

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"text/template"
	"time"

	"github.com/uabridge/uabridge/uns"
)

// A Program carries values from the plant to the broker.
type Program struct {
	Name    string
	command []string // its configuration file is the last argument
	config  string   // the template of that file
	foreign bool     // it is looked for on PATH
	durable bool     // it makes uabridge's promise, and is held to it
	// translate gives a message the form that the checker reads, if it hasn't that.
	translate func(uns.Message) uns.Message
}

// The programs that a rig can run.
var (
	Uabridge = Program{Name: "uabridge", command: []string{"uabridge", "run", "-c"}, config: "uabridge.yaml", durable: true}
	SlowDisk = Program{Name: "uabridge", command: []string{"slowdisk"}, config: "uabridge.yaml", durable: true}
	Baseline = Program{Name: "baseline", command: []string{"baseline"}, config: "baseline.json"}

	Telegraf     = telegraf("Telegraf, memory")
	TelegrafDisk = telegraf("Telegraf, disk")
	Benthos      = Program{Name: "benthos-umh", command: []string{"benthos-umh", "-c"}, config: "benthos.yaml", foreign: true}
)

func telegraf(name string) Program {
	return Program{Name: name, command: []string{"telegraf", "--config"}, config: "telegraf.conf", foreign: true, translate: fromTelegraf}
}

func fromTelegraf(m uns.Message) uns.Message {
	var metric struct {
		Fields    map[string]json.RawMessage
		Timestamp int64
	}
	_ = json.Unmarshal(m.Payload, &metric) // what can't be read counts as lost
	delete(metric.Fields, "Quality")
	for name, value := range metric.Fields {
		m.Topic, m.Payload = topicOf(0, name), uns.AppendValue(nil, metric.Timestamp, value)
	}
	return m
}

// Durable reports whether the rig fails if the program loses a value.
func (p Program) Durable() bool { return p.durable }

// Installed reports whether the program can be run.
func (p Program) Installed() bool {
	_, err := exec.LookPath(p.command[0])
	return !p.foreign || err == nil
}

//go:embed configs
var configs embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"json":   func(v any) (string, error) { text, err := json.Marshal(v); return string(text), err },
	"source": sourceName,
}).ParseFS(configs, "configs/*"))

func (r *Rig) configure() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r.http = listener.Addr().String()
	file, err := os.Create(filepath.Join(r.dir, r.Program.config))
	if err := errors.Join(err, listener.Close(), os.MkdirAll(filepath.Join(r.dir, "data"), 0o700)); err != nil {
		return err
	}
	if r.Listed || r.Machines > 0 {
		r.check(os.WriteFile(filepath.Join(r.dir, "tags.csv"), tagFile(r.Setup, r.plant.tags), 0o600))
	}
	certificate, _ := r.Server().Certificate()
	fingerprint := sha256.Sum256(certificate)
	return errors.Join(templates.ExecuteTemplate(file, r.Program.config, map[string]any{
		"Location": location, "Endpoints": r.endpoints, "Tags": r.plant.tags, "Interval": r.Interval, "Delay": r.Delay,
		"Encrypted": r.Encrypted, "Fingerprint": hex.EncodeToString(fingerprint[:]),
		"Brokers": r.broker.Brokers, "Topic": r.broker.Topic, "HTTP": r.http, "Station": r.machine.yaml,
		"NoKafka": r.NoKafka, "MQTT": r.MQTT, "Sparkplug": r.Sparkplug, "Mosquitto": r.mosquitto,
		"Disk": r.Program.Name == TelegrafDisk.Name, "Machines": r.Machines, "Listed": r.Listed,
	}), file.Close())
}

// Launch starts the program, or starts it again, and doesn't wait for it.
func (r *Rig) Launch() {
	if r.http == "" {
		r.step(time.Now()) // what a new subscription begins with
		r.check(r.configure())
	}
	p := r.Program
	path := p.command[0]
	if !p.foreign {
		path = filepath.Join(r.Dir, "bin", path)
	}
	cmd := exec.Command(path, p.command[1:]...)
	cmd.Args = append(cmd.Args, p.config)
	r.program = r.spawn(cmd)
}

// Start starts the program, and waits until it has been sent every tag's first value.
func (r *Rig) Start() {
	r.Launch()
	r.Await("the program subscribes", func() bool { return r.Served().Values >= int64(r.Tags) })
}

// Kill ends the program as kill -9 does.
func (r *Rig) Kill() { r.program.kill() }

// Reload sends the program SIGHUP.
func (r *Rig) Reload() {
	if r.program != nil {
		r.check(r.program.Process.Signal(syscall.SIGHUP))
	}
}
