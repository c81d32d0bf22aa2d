package backfill

import (
	"time"

	"github.com/uabridge/uabridge/bridge/internal/backoff"
)

func (w *Work) Hurry(answer time.Duration, tries int) {
	w.patience = patience{answer, backoff.Backoff{Min: time.Millisecond, Max: 10 * time.Millisecond}, tries}
}

func (w *Work) SetMaxBytes(n int64) { w.maxBytes.Store(n) }
