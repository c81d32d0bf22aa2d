// Bench measures uabridge beside a baseline, and beside Telegraf and benthos-umh where those are on
// PATH. It runs on Linux, from within the repository:
//
//	go run ./bridge/e2e/bench [flags] [SCENARIO...]
//
// docs/performance.md has the method and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/report"
	"github.com/uabridge/uabridge/bridge/e2e/bench/internal/rig"
)

// A scenario makes one table. Its run adds one figure to each cell.
type scenario struct {
	name, title string
	run         func(*bench)
	once        bool // whatever -runs says
}

var scenarios = []scenario{
	{name: "cost", title: "1,000 tags and 10,000 values a second", run: cost},
	{name: "rate", title: "The highest rate that is kept up with", run: rate},
	{name: "scale", title: "Ten times the tags or the rate, and encryption", run: scale},
	{name: "kafka", title: "With the brokers of -brokers", run: kafka},
	{name: "mqtt", title: "Into Mosquitto, and beside Kafka", run: mosquitto},
	{name: "latency", title: "From the server to a consumer, at 10,000 values a second", run: latency},
	{name: "reply", title: "From a machine's trigger to the MES's reply", run: reply},
	{name: "slowdisk", title: "Ten sources on a disk whose syncs take 20 ms", run: slowDisk},
	{name: "idle", title: "Tags that don't change", run: idle},
	{name: "machines", title: "A first start with 50,000 tags", run: machines},
	{name: "outage", title: "Five million values through a broker outage", run: outage},
	{name: "trickle", title: "A backlog of small notifications", run: trickle},
	{name: "backlog", title: "A backlog, with 10,000 more values a second", run: backlog},
	{name: "start", title: "A start with a full spool of 2 GiB", run: start},
	{name: "flash", title: "Writes that reach a new ext4, from the first start on; needs root", run: flash, once: true},
	{name: "loss", title: "Values lost, at 1,000 a second", run: loss},
	{name: "soak", title: "2,000 values a second, with a fault every 30 seconds", run: soak, once: true},
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b := &bench{ctx: ctx, programs: []rig.Program{rig.Uabridge, rig.Baseline, rig.Telegraf, rig.TelegrafDisk, rig.Benthos}}
	err := b.run(b.parseFlags())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) parseFlags() (chosen []scenario) {
	var only string
	flag.StringVar(&b.dir, "dir", filepath.Join("dist", "bench"), "the `folder` for results, programs and spools; it needs 6 GB on the disk to be measured")
	flag.IntVar(&b.runs, "runs", 3, "how often to run each scenario")
	flag.DurationVar(&b.window, "window", 10*time.Second, "how long to measure a steady load")
	flag.DurationVar(&b.soak, "soak", 30*time.Minute, "how long the soak lasts")
	flag.DurationVar(&b.wear, "wear", 20*time.Minute, "how long the scenario flash lasts")
	flag.StringVar(&only, "only", "", "compare only the programs whose names contain this `text`")
	flag.Func("brokers", "real Kafka `brokers` for the scenario kafka, which creates and deletes topics of its own", func(list string) error {
		b.brokers = strings.Split(list, ",")
		return nil
	})
	flag.Usage = usage
	flag.Parse()
	b.programs = slices.DeleteFunc(b.programs, func(p rig.Program) bool {
		if !p.Installed() {
			log.Printf("%s is left out: it is not on PATH", p.Name)
		}
		return !p.Installed() || !strings.Contains(p.Name, only)
	})
	for _, name := range flag.Args() {
		at := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if at < 0 {
			fmt.Fprintf(os.Stderr, "there is no scenario %q\n", name)
			usage()
			os.Exit(2)
		}
		chosen = append(chosen, scenarios[at])
	}
	if chosen == nil {
		return scenarios
	}
	return chosen
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: go run ./bridge/e2e/bench [flags] [SCENARIO...]\n\nScenarios (by default all, which takes about two and a half hours):")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", s.name, s.title)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

// run goes on after a failed case, and returns all failures at the end.
func (b *bench) run(chosen []scenario) (err error) {
	if b.dir, err = filepath.Abs(b.dir); err != nil {
		return err
	}
	if err := rig.Build(b.ctx, b.dir); err != nil {
		return err
	}
	for _, s := range chosen {
		b.table = &report.Table{Title: s.title}
		for run := 1; run == 1 || run <= b.runs && !s.once; run++ {
			log.Printf("%s, run %d", s.name, run)
			s.run(b)
		}
		if b.ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if len(b.table.Rows) > 0 {
			fmt.Println(b.table.Markdown())
			b.failures = append(b.failures, save(b.dir, s.name, b.table))
		}
	}
	return errors.Join(b.failures...)
}
