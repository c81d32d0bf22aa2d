package config

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"time"

	"github.com/uabridge/uabridge/bridge/internal/shape"
	"github.com/uabridge/uabridge/opcua"
	"github.com/uabridge/uabridge/uns"
)

// Config is a valid configuration: defaults are filled in, paths are absolute, and the files that
// hold tags and secrets have been read.
type Config struct {
	Path             string // of the file, as it was named
	Location         string
	DataDir          string
	Certificate, Key string // files with our own OPC UA identity; "" to have one made
	Heartbeat        time.Duration
	UNS              UNS           // without Brokers if there is none
	Brokers          []Destination // those under mqtt, then those under sparkplug
	Spool            Spool
	HTTP             HTTP
	Sources          []Source
	Calls            []Call
}

// SpoolDir is the spool's folder.
func (c *Config) SpoolDir() string { return filepath.Join(c.DataDir, "spool") }

// Certificates opens the folder of certificates, and writes nothing.
func (c *Config) Certificates() (*opcua.Certificates, error) {
	return opcua.OpenCertificates(filepath.Join(c.DataDir, "certificates"), c.Certificate, c.Key)
}

// Position is where something is written.
type Position struct {
	File string
	Line int
}

// String returns FILE:LINE.
func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Note is something in a valid file that may not do what its writer expects.
type Note struct {
	At   Position
	Text string
}

// UNS says where the Unified Namespace is.
type UNS struct {
	Brokers []string
	Topic   string
	TLS     *tls.Config // nil for none
	SASL    uns.SASL
	MaxRate int64 // bytes a second; 0 for no limit
}

// Options returns all but Log.
func (u UNS) Options() uns.Options {
	return uns.Options{Brokers: u.Brokers, Topic: u.Topic, TLS: u.TLS, SASL: u.SASL}
}

// Spool is the retention.
type Spool struct {
	MaxSize int64
}

// HTTP says where the status page is served.
type HTTP struct {
	Listen   string
	Password string      // from password_file; "" only on loopback
	TLS      *tls.Config // nil for none
}

// Source is one OPC UA server.
type Source struct {
	At       Position
	Name     string
	Endpoint string // for a server that calls, what tells it from others
	// Listen is the address that the server with ServerURI calls, or "".
	Listen, ServerURI string

	Security, Mode           string
	Username, Password       string
	UserCertificate, UserKey string
	Fingerprint, CAFile      string

	Interval time.Duration
	// IntervalWritten says that the file gives the source or one of its tags an interval.
	IntervalWritten bool
	Hold            time.Duration
	Delay           time.Duration // how long values may gather on the server
	Backfill        time.Duration // how much of a gap is read from the server's history; 0 for none
	ServerTime      bool          // timestamp: server

	Poll          opcua.Polling
	ReadableNames bool // names: readable
	Notes         []Note

	// The lists hold the source's own entries, and then those of each machine.
	Machines []*Machine
	Tags     []Tag // those of tag_files too
	Events   []Event
	Records  []Handshake
	Requests []Handshake
	Writes   []Write
}

// Options returns all but Certificates and Log.
func (s Source) Options() opcua.Options {
	return opcua.Options{
		Name: s.Name, Endpoint: s.Endpoint, Listen: s.Listen, ServerURI: s.ServerURI, Security: s.Security, Mode: s.Mode,
		Username: s.Username, Password: s.Password, UserCertificate: s.UserCertificate, UserKey: s.UserKey,
		Fingerprint: s.Fingerprint, CAFile: s.CAFile, Timeout: s.Hold,
	}
}

// Tag is a variable, or a folder of them.
type Tag struct {
	At      Position
	Machine *Machine
	Node    opcua.NodeID
	Path    Path // in place of Node. It may lead to a variable or to a folder.
	Folder  bool // every variable below it is meant
	// Name is "" for the browse name, or the Path. A folder's name stands before its variables' paths.
	Name     string
	Contract string
	Interval time.Duration // the source's unless the tag has its own
	Deadband float64       // absolute, in the scaled unit; 0 for none
	Poll     opcua.Polling // the source's unless the tag has its own
	// BrowseName, if set, is what the node must be called. It accepts a changed browse name.
	BrowseName       string
	Include, Exclude []string // patterns, for Selects

	Unit, Description string
	Rules             *shape.Rules // nil if values stay as they are
}

// Event is a node whose events and alarms are forwarded.
type Event struct {
	At      Position
	Machine *Machine
	Node    opcua.NodeID
	Path    Path     // in place of Node
	Name    string   // "" for the browse name, or the Path
	Fields  []string // beyond the usual ones, as browse paths such as ActiveState/Id or 2:Batch
}

// Handshake is a record or a request.
type Handshake struct {
	At               Position
	Machine          *Machine
	Name             string
	Trigger, Confirm Address
	Fields           []Field  // in the file's order
	Key              []string // names of Fields
	Reply            *Reply   // nil for a record, and for a request that needs no answer
}

// Field is a named node of a handshake, or a constant.
type Field struct {
	Name     string
	Node     Address
	Constant string // JSON, in place of Node
}

// Reply says where a request's answer goes.
type Reply struct {
	Fields []Field // those of the key among them, but for its constants
	Ready  Address
}

// Write carries the values of one topic to a node.
type Write struct {
	At       Position
	Machine  *Machine
	From     string // a topic
	Node     Address
	MaxAge   time.Duration
	Scale    *shape.Scale // from the node's values to those of commands; nil for none
	Min, Max string       // numbers in the unit of commands; "" for no limit
}

// Call posts the messages of some topics to an MES.
type Call struct {
	At      Position
	Name    string
	From    uns.Pattern
	URL     string
	Timeout time.Duration
	TLS     *tls.Config // nil for the system's authorities
	// Authorization is the header's value, from username and password_file or from token_file.
	Authorization string
	Headers       []Header
	Body          Template // nil for the message as it is
	Reply         []ReplyPath
}
