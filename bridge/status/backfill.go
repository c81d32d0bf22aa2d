package status

// The states of a Backfill.
const (
	BackfillIdle     = ""
	BackfillReading  = "reading"
	BackfillWaiting  = "waiting"  // for a destination to take its backlog
	BackfillRetrying = "retrying" // the server has refused or stalled
)

// Backfill is how a source's gaps are filled from its server's history.
type Backfill struct {
	Tags         int         `json:"tags"`          // that have a history
	LimitSeconds float64     `json:"limit_seconds"` // how much of a gap is read
	State        string      `json:"state"`
	Problem      string      `json:"problem"`   // it is among the source's warnings too
	Values       int64       `json:"values"`    // stored
	GivenUp      int64       `json:"given_up"`  // how often a tag's history couldn't be read
	Recovered    []Recovered `json:"recovered"` // the last 20, oldest first
}

// Recovered is what came back for one gap at one location.
type Recovered struct {
	MS       int64  `json:"ms"` // when the reading ended, by our clock
	Location string `json:"location"`
	Cause    string `json:"cause"`
	FromMS   int64  `json:"from_ms"` // the gap's, unless that is longer than the limit
	UntilMS  int64  `json:"until_ms"`
	Values   int64  `json:"values"`
	Tags     int    `json:"tags"` // that got values
}
