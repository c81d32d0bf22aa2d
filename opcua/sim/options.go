package sim

import "time"

// Namespace is the URI of the plant's nodes.
const Namespace = "urn:plant"

// Options are what a server is and stays. The zero value is a generous server
// for anonymous users, without security. A limit of 0 is none, unless it says otherwise.
type Options struct {
	// Address is a loopback IP address and port. The default is a free port.
	Address string

	// Security lists the endpoints: "None" (the default), a policy such as
	// "Basic256Sha256" for both modes, or "Basic256Sha256/Sign" or
	// "Basic256Sha256/SignAndEncrypt" for one. See Policies.
	Security      []string
	Certificate   Certificate
	TokenLifetime time.Duration // the longest that a channel's token lives
	ChunkSize     int           // at least 8192; the default is 65535

	Users            map[string]string // passwords by user name
	UserCertificates [][]byte          // DER
	Anonymous        bool              // admit anonymous users although there are others
	PlainPasswords   bool              // don't ask for a password to be encrypted beyond its channel

	MaxSessions             int
	MaxSessionTimeout       time.Duration
	MaxSubscriptions        int           // of a session
	MaxLifetime             time.Duration // of a subscription that isn't durable
	MaxPublishRequests      int           // waiting in a session; the default is 100
	MaxNotifications        int           // in one message
	RetransmissionQueue     int           // messages of a session; the default is 200
	MaxQueueSize            int           // of a monitored item
	MaxItems                int           // in the whole server
	MaxItemsPerSubscription int
	MaxItemsPerCall         int
	MaxNodesPerRead         int
	MaxNodesPerWrite        int
	MaxNodesPerBrowse       int
	MaxReferences           int  // in one page of a Browse
	MaxContinuationPoints   int  // of a session
	HideLimits              bool // enforce the limits, but advertise none

	MinSamplingInterval   time.Duration
	MinPublishingInterval time.Duration // the default is 5 ms
	Sample                bool          // queue at most one value a sampling interval, as a PLC does
	Durable               bool          // offer SetSubscriptionDurable
	KeepDurable           bool          // a durable subscription outlives a restart, as on the .NET stack, and samples nothing meanwhile
	NumberedTokens        bool          // sessions' tokens count from 1000 at each start, as asyncua's do
	SameStartTime         bool          // it tells the same StartTime after each start, as a PLC without a battery may
	OneNotification       bool          // all that is queued goes into one, whatever the client asks for, as with asyncua
	Overflow              OverflowMark
	History               HistoryQuirks
	HistoryValues         int    // the default of Node.History
	FirstSequence         uint32 // of each subscription; the default is 1

	Faults Faults // to start with
}

// An OverflowMark says which value of a queue that has discarded its oldest gets the overflow bit.
type OverflowMark int

// The places of the overflow bit. A queue of one never has it.
const (
	OverflowOnOldest OverflowMark = iota // as Part 4 says
	OverflowOnNewest                     // as Milo does
	OverflowUnmarked                     // as asyncua does
)

// Policies lists every security policy but None, weakest first.
func Policies() []string {
	return []string{"Basic128Rsa15", "Basic256", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"}
}

// Certificate says what is unusual about the server's certificate.
type Certificate struct {
	NotAfter       time.Time // in the past for an expired one; the default is in ten years
	NoHostName     bool
	Chain          bool // issued by a CA, and sent together with the CA's
	NegativeSerial bool
}

// Faults are how a server misbehaves at present. The zero value is not at all.
//
// A service is named as in Part 4: "CreateSession", "Read", "Publish".
type Faults struct {
	Refuse map[string]Status        // answer these services with a fault
	Delay  map[string]time.Duration // stall the connection before these services
	Ignore map[string]bool          // never answer these services
	HangUp map[string]bool          // drop the connection on these services

	RefuseReactivation bool // a session can't move to another channel
	Transfer           TransferFault
	Republish          RepublishFault
	NoRetransmission   bool // keep no message once it is sent
	NoPublishTime      bool // as node-opcua
	NoKeepAlive        bool
	RefuseDeadband     bool
	UnknownLength      bool // give the length of published data changes as -1, as a Siemens panel does
	Mute               bool // new items are accepted, and never notified
	RemovalEndsItems   bool // a removed node's items say BadNodeIdInvalid, and stay dead if it returns, as on node-opcua
	RemovalIsSilent    bool // with that, they say nothing, as on asyncua
	HideNodes          bool // the plant's nodes aren't loaded yet

	ClockSkew              time.Duration // added to every time that the server tells, from now on
	SourceSkew             time.Duration // added to source timestamps alone, as from a device with a clock of its own
	SourceTime, ServerTime Stamp

	AdvertiseURL   string // the endpoint URL that the server claims
	StrictHello    bool   // refuse a Hello with any other URL
	UnknownClients ClientFault
}

// A TransferFault is how TransferSubscriptions goes wrong.
type TransferFault int

// The ways in which a transfer goes.
const (
	TransferWorks       TransferFault = iota
	TransferUnsupported               // BadServiceUnsupported
	TransferHangsUp                   // the connection is dropped
	TransferSilent                    // Good, and then the subscription never publishes
)

// A RepublishFault is how Republish denies every message.
type RepublishFault int

// The ways in which Republish goes.
const (
	RepublishWorks        RepublishFault = iota
	RepublishServiceFault                // a fault, BadMessageNotAvailable
	RepublishBadResult                   // a RepublishResponse with that result
	RepublishEmpty                       // Good, with an empty message
)

// A Stamp is what becomes of a value's timestamp on its way to a client.
type Stamp int

// The kinds of timestamp.
const (
	StampTrue    Stamp = iota
	StampMissing       // left out
	StampZero          // DateTime 0
	StampMax           // the largest DateTime
	StampSeconds       // cut to whole seconds
	StampFrozen        // always the time at which the server was made
)

// A ClientFault is how the server treats a client certificate that
// [Server.TrustClient] was not given.
type ClientFault int

// The ways to treat an unknown client.
const (
	ClientsAccepted ClientFault = iota
	ClientsRefused              // with the error BadSecurityChecksFailed
	ClientsDropped              // the connection is closed without a word
)

// A Status is an OPC UA status code.
type Status uint32

// Some status codes. Any other number will do too.
const (
	Good                  Status = 0
	Uncertain             Status = 0x40000000
	BadInternalError      Status = 0x80020000
	BadServiceUnsupported Status = 0x800B0000
	BadUserAccessDenied   Status = 0x801F0000
	BadNoCommunication    Status = 0x80310000
	BadSensorFailure      Status = 0x808C0000
)
