package e2e

import (
	"context"
	"testing"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge"
	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/spool/spooltest"
)

func TestNothingIsAcknowledgedUntilTheDiskHasSynced(t *testing.T) {
	t.Parallel()
	p, _, yaml := startSite(t)
	disk := spooltest.NewDisk()
	running := startBoot(parseConfig(t, yaml), disk, zerolog.New(newJournal(t)))
	defer func() { must(t, running.stop()) }()
	wait.Until(t, "the first values are acknowledged and delivered", func() bool {
		return p.Stats().AcknowledgedValues == 3 && p.checker.Counts().Delivered == 3
	})

	release := disk.HoldSync()
	defer release()
	before := p.Stats()
	stop := p.run(nil)
	// A second's values pile up in the server: time enough for any acknowledgement to arrive.
	wait.Until(t, "the server queues values", func() bool {
		now := p.Stats()
		if now.Acknowledgements != before.Acknowledgements {
			t.Fatalf("the server got %d acknowledgements while the disk held its sync", now.Acknowledgements-before.Acknowledgements)
		}
		return now.Queued >= 60 && now.Unacknowledged > 0
	})
	stop()
	if delivered := p.checker.Counts().Delivered; delivered != 3 {
		t.Errorf("%d values reached the UNS before they were on disk", delivered-3)
	}

	release()
	wait.Until(t, "all is acknowledged", func() bool { return p.Stats().AcknowledgedValues == p.checker.Counts().Made })
	must(t, p.checker.Await(wait.Patience))
}

func TestASourceThatHasNotStartedYetIsShownAsNotConnected(t *testing.T) {
	t.Parallel()
	_, _, yaml := startSite(t)
	opened, err := bridge.New(parseConfig(t, yaml), bridge.Options{Disk: spooltest.NewDisk()})
	must(t, err)
	if sources := opened.Status().Sources; len(sources) != 1 || sources[0].Name != "line1" || sources[0].Connected {
		t.Errorf("the sources are %+v", sources)
	}
	ended, end := context.WithCancel(t.Context())
	end()
	must(t, opened.Run(ended))
}
