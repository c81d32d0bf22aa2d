// Package status describes a running bridge. Its types are the JSON of /api/status and /api/tags.
//
// Times are Unix milliseconds, and 0 means never. A Problem is a cause and what to do about it, or
// "" if all is well. Any text may come from a server, and must be shown as text.
package status

// Status is a bridge at one moment.
type Status struct {
	Version       string  `json:"version"`
	Location      string  `json:"location"`
	NowMS         int64   `json:"now_ms"`
	UptimeSeconds float64 `json:"uptime_seconds"`
	// Collecting says that the bridge is alive and its spool takes values. A source or the broker
	// may be down.
	Collecting bool `json:"collecting"`
	// Delivering says that the broker is in reach and confirms what it is sent.
	Delivering bool     `json:"delivering"`
	Config     Config   `json:"config"`
	Sources    []Source `json:"sources"`
	Spool      Spool    `json:"spool"`
	UNS        UNS      `json:"uns"`
	Gaps       []Gap    `json:"gaps"` // the last 100, oldest first
	// GapsByCause counts the gaps that were announced since the start.
	GapsByCause map[string]int64 `json:"gaps_by_cause"`
	// Destinations has uns first, where there is one. Delivering, UNS, Gaps, GapsByCause, the backlog
	// in Spool and the sources' complete spans are those of the first.
	Destinations []Destination `json:"destinations"`
	Exchange     Exchange      `json:"exchange"`
	Outages      []Outage      `json:"outages"` // of the last day, oldest first
}

// Config is the configuration in use.
type Config struct {
	Path     string `json:"path"`
	LoadedMS int64  `json:"loaded_ms"`
	Problem  string `json:"problem"` // why the last reload was refused
}

// Source is one OPC UA server. Its counts begin at the bridge's start.
type Source struct {
	Name      string   `json:"name"`
	Endpoint  string   `json:"endpoint"`
	Connected bool     `json:"connected"`
	SinceMS   int64    `json:"since_ms"` // when Connected last changed
	Problem   string   `json:"problem"`
	Warnings  []string `json:"warnings"`
	Product   string   `json:"product"`
	Security  string   `json:"security"` // such as "Basic256Sha256, sign_and_encrypt"
	Resumed   string   `json:"resumed"`  // how this connection began

	Guarantee           *Guarantee `json:"guarantee"`    // nil until the server has granted something
	SkewSeconds         float64    `json:"skew_seconds"` // how far its clock is ahead of ours
	CertificateExpiryMS int64      `json:"certificate_expiry_ms"`

	// CompleteFromMS and CompleteUntilMS are the span that a heartbeat would carry now: every value
	// in it, by the values' own time, is in the UNS or inside a gap that is.
	CompleteFromMS  int64 `json:"complete_from_ms"`
	CompleteUntilMS int64 `json:"complete_until_ms"`
	// ProvenMS is when, by our clock, there was last evidence that the spool has all of the server's
	// values, or a gap for them.
	ProvenMS   int64 `json:"proven_ms"`
	IntervalMS int64 `json:"interval_ms"` // the slowest sampling that the server granted

	Tags        int      `json:"tags"`         // that are subscribed
	BadTags     int      `json:"bad_tags"`     // that aren't, or whose quality isn't Good
	NotGood     int      `json:"not_good"`     // the rows that TagQuery.Bad selects, of which a structure has one for each leaf
	TagProblems []string `json:"tag_problems"` // the first 20

	Backfill Backfill `json:"backfill"`

	Values          int64   `json:"values"` // stored
	Repeats         int64   `json:"repeats"`
	Shifted         int64   `json:"shifted"`
	JumpedBack      int64   `json:"jumped_back"`
	Connects        int64   `json:"connects"`
	ValuesPerSecond float64 `json:"values_per_second"`
	LastValueMS     int64   `json:"last_value_ms"` // by our clock
}

// Guarantee is the protection that a server gives.
type Guarantee struct {
	Sentence          string  `json:"sentence"`
	HoldSeconds       float64 `json:"hold_seconds"` // how long the bridge may be away without loss
	Republishes       bool    `json:"republishes"`
	Durable           bool    `json:"durable"`
	Queue             int     `json:"queue"` // the smallest of a tag
	PublishingSeconds float64 `json:"publishing_seconds"`
}

// Spool is what waits on disk.
type Spool struct {
	Problem          string   `json:"problem"`
	Warning          string   `json:"warning"`        // that retention will soon delete
	Backlog          int64    `json:"backlog"`        // values
	UrgentBacklog    int64    `json:"urgent_backlog"` // records, requests, outcomes and gaps
	OldestAgeSeconds float64  `json:"oldest_age_seconds"`
	CatchUpSeconds   *float64 `json:"catch_up_seconds"` // until the backlog is gone; nil while it isn't shrinking
	// HoursLeft is how long the present rate could go on with no broker before the oldest values
	// are deleted. It is nil while nothing arrives.
	HoursLeft   *float64 `json:"hours_left"`
	Bytes       int64    `json:"bytes"`
	MaxBytes    int64    `json:"max_bytes"`
	FreeBytes   int64    `json:"free_bytes"` // on the disk
	Rejected    int64    `json:"rejected"`   // set aside, because the broker won't take them
	Unreadable  int64    `json:"unreadable"` // set aside, because they couldn't be decoded
	SyncSeconds float64  `json:"sync_seconds"`

	Stored          int64   `json:"stored"` // since the start, like the next two
	Evicted         int64   `json:"evicted"`
	Syncs           int64   `json:"syncs"`
	ValuesPerSecond float64 `json:"values_per_second"`
}

// UNS is the link to the broker.
type UNS struct {
	Brokers         []string `json:"brokers"`
	Topic           string   `json:"topic"`
	Connected       bool     `json:"connected"`
	SinceMS         int64    `json:"since_ms"` // when Connected last changed
	Problem         string   `json:"problem"`
	Warnings        []string `json:"warnings"`
	Unsafe          string   `json:"unsafe"`    // a setting of the broker that loses confirmed messages, with its fix
	Delivered       int64    `json:"delivered"` // values since the start
	SentBytes       int64    `json:"sent_bytes"`
	ValuesPerSecond float64  `json:"values_per_second"`
}

// Destination is a broker, with its own backlog.
type Destination struct {
	Name string `json:"name"`
	Kind string `json:"kind"` // uns, mqtt or sparkplug
	UNS         // Topic is an MQTT filter for the last two

	// These mean what they do in Spool.
	Warning          string   `json:"warning"`
	Backlog          int64    `json:"backlog"`
	UrgentBacklog    int64    `json:"urgent_backlog"`
	OldestAgeSeconds float64  `json:"oldest_age_seconds"`
	CatchUpSeconds   *float64 `json:"catch_up_seconds"`
	HoursLeft        *float64 `json:"hours_left"`
	Rejected         int64    `json:"rejected"`
	Evicted          int64    `json:"evicted"`

	Gaps        []Gap            `json:"gaps"` // the last that concern it alone; a source's go to all
	GapsByCause map[string]int64 `json:"gaps_by_cause"`
}

// Gap is an announced loss.
type Gap struct {
	Source   string   `json:"source"`   // "" for every source
	Location string   `json:"location"` // "" for all of the source's
	Cause    string   `json:"cause"`
	FromMS   int64    `json:"from_ms"`
	UntilMS  int64    `json:"until_ms"`
	Values   *int64   `json:"values"` // nil if unknown
	Tags     []string `json:"tags"`   // nil for all
	Sent     bool     `json:"sent"`   // and confirmed by the broker
	// AnnouncedMS is when it was first sent, by our clock, and the present until then.
	AnnouncedMS int64 `json:"announced_ms"`
}

// Exchange is what passes between machines and an MES.
type Exchange struct {
	Flows    []Flow     `json:"flows"`
	Recent   []Outcome  `json:"recent"` // the last 50, oldest first
	SetAside []SetAside `json:"set_aside"`
	// Pending counts the messages that any flow isn't done with, each once.
	Pending        int     `json:"pending"`
	PendingSeconds float64 `json:"pending_seconds"` // the age of the oldest
	Keys           int     `json:"keys"`            // that calls remember
	Problem        string  `json:"problem"`
}

// Flow is one configured record, request, write or call.
type Flow struct {
	Kind     string           `json:"kind"`   // record, request, write or call
	Source   string           `json:"source"` // "" for a call
	Name     string           `json:"name"`
	Problem  string           `json:"problem"`
	Results  map[string]int64 `json:"results"`  // counts of Outcome.Result since the start
	Declined int64            `json:"declined"` // those among the answered that were a no
	Warning  string           `json:"warning"`  // a fault that holds nothing up

	// Pending counts what waits: a machine for its confirm or reply, a command for its PLC, a call for its MES.
	Pending        int     `json:"pending"`
	PendingSeconds float64 `json:"pending_seconds"` // the age of the oldest,
	PendingKey     string  `json:"pending_key"`     // and its key
}

// SetAside is the messages that one flow keeps with one result, until they are retried or cleared.
type SetAside struct {
	Kind   string         `json:"kind"` // like the next three, "" for what a spool of format 1 held
	Source string         `json:"source"`
	Name   string         `json:"name"`
	Result string         `json:"result"` // refused, conflict or unreadable
	Count  int64          `json:"count"`
	Latest []AsideMessage `json:"latest"` // the last 5, oldest first
}

// AsideMessage names a message that is set aside.
type AsideMessage struct {
	MS     int64  `json:"ms"`
	Topic  string `json:"topic"`
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// Outcome is what became of one record, request, reply, write or call.
type Outcome struct {
	MS     int64  `json:"ms"`
	Kind   string `json:"kind"`
	Source string `json:"source"`
	Name   string `json:"name"`
	Key    string `json:"key"`
	Result string `json:"result"` // one word, such as confirmed or refused
	OK     bool   `json:"ok"`     // the flow did its job, which it also does with a no
	Detail string `json:"detail"`
	// Approved is an answer's yes or no, and nil for all else.
	Approved *bool `json:"approved"`
}

// TagQuery selects a page of tags.
type TagQuery struct {
	Search        string // words, each a part of a source's name, a tag's name, a node id or a topic, in any letter case
	Bad           bool   // only those whose quality isn't Good
	Offset, Limit int
}

// TagPage is the answer to a TagQuery, ordered by source and name.
type TagPage struct {
	Total int   `json:"total"` // that match
	Tags  []Tag `json:"tags"`
}

// Tag is a tag's latest state. A structure has one for each leaf.
type Tag struct {
	Source      string `json:"source"`
	Name        string `json:"name"`
	Node        string `json:"node"`
	Unit        string `json:"unit"`
	Value       string `json:"value"`        // JSON, cut off after 64 bytes; "" if there is none
	TimestampMS int64  `json:"timestamp_ms"` // by the server's clock
	Quality     string `json:"quality"`
	Problem     string `json:"problem"`
}
