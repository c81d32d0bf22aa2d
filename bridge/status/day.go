package status

// The kinds of an Outage.
const (
	OutageSource      = "source"
	OutageDestination = "destination"
	OutageBridge      = "bridge"
)

// Outage is a time in which a source or a destination was out of reach, or the bridge didn't run.
type Outage struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`     // "" for the bridge
	FromMS  int64  `json:"from_ms"`  // by our clock; 0 for a bridge that ended without warning
	UntilMS int64  `json:"until_ms"` // 0 while it lasts
	Problem string `json:"problem"`  // the first that was seen
}

// Day is the JSON of /api/day.
type Day struct {
	NowMS  int64   `json:"now_ms"`
	Points []Point `json:"points"` // oldest first: one a minute, and more for the last minutes
}

// Point sums up the time since the point before it. Delivered and Backlog are the first destination's.
type Point struct {
	MS        int64   `json:"ms"`
	Stored    float32 `json:"stored"` // values a second, like the next
	Delivered float32 `json:"delivered"`
	Backlog   int64   `json:"backlog"`         // the largest
	First     bool    `json:"first,omitempty"` // since the bridge started
}
