package uns

import "context"

// A Destination is a broker that a bridge delivers to. It keeps no message: what it hasn't
// confirmed, the caller sends again. Its methods are safe for concurrent use, and it connects when
// it has to. Its errors name the cause and the fix, and all but a *Resend call for another try.
type Destination interface {
	// Resume comes before all other calls, with the last State that was stored or with nil, and
	// again after each *Resend, with its State.
	Resume(state []byte)
	// State is what the Destination needs after a restart to tell whether the broker still has what
	// it confirmed: some hundred bytes at most. Store it with each confirmation.
	State() []byte
	// NewBatch returns an empty Batch. An urgent one doesn't wait for the others, nor for a rate limit.
	NewBatch(urgent bool) Batch
	// Ping returns nil if the broker answers.
	Ping(ctx context.Context) error
	// Condition says what is known of the broker, without asking it.
	Condition() Condition
	// Close drops the connections and makes every Send fail, also one that is under way.
	Close()
}

// A Batch holds the messages of one round. It has one user at a time, and is used again and again.
type Batch interface {
	// Room is about how many more messages the round should get, to suit the link and the memory. It is
	// at least 1 while the Batch is empty. Add takes more than that all the same.
	Room() int
	// Add appends a copy of m.
	Add(m *Outgoing)
	// Send delivers the messages, each topic's in order, and empties the Batch. The Receipt holds
	// also when there is an error. Without one it covers all messages.
	Send(ctx context.Context) (Receipt, error)
}

// A Receipt says how far a Send got.
type Receipt struct {
	// Done counts the leading messages that are confirmed or rejected. Later ones may have arrived or not.
	Done     int
	Rejected []Rejection // among those, by rising Index
}

// A Rejection names a message that the broker will never take.
type Rejection struct {
	Index  int // in the order of Batch.Add
	Reason string
}

// Condition is what a Destination knows of its broker.
type Condition struct {
	SentBytes int64    // written so far, after compression and encryption
	Warnings  []string // settings that can lose confirmed messages. The Destination doesn't log them.
	Unsafe    string   // a setting that does lose them, with its fix; "" if none is known
}

// Resend is the error of every Send and Ping from when a Destination finds that the broker lacks
// something, until Resume. The caller lets its other Sends return and takes their Receipts, does
// what the fields ask for and stores State in the same step, and then calls Resume(State). After a
// crash before that step, the old state leads to the same Resend.
type Resend struct {
	// Lost asks for all that was confirmed at SinceMS or later, by this computer's clock, and for a
	// broker_lost gap over what the caller no longer has of that. SinceMS is 0 for all there ever was.
	Lost    bool
	SinceMS int64
	// Doubted asks for the same as Lost, but for no gap: nothing was promised for it.
	Doubted bool
	// New asks for every topic's current value: the broker has had none of ours, or has none left.
	New    bool
	Reason string // for the log
	State  []byte
}

func (r *Resend) Error() string { return r.Reason }
