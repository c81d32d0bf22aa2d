package space

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/guard"
)

// maxBatch keeps a call short enough for a PLC that names no limit.
const maxBatch = 1000

// batcher knows how many operations one service takes in a call.
type batcher struct {
	mu    sync.Mutex
	limit int // 0 until one is known
}

func (b *batcher) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limit == 0 {
		return maxBatch
	}
	return b.limit
}

func (b *batcher) lower(limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit > 0 && (b.limit == 0 || limit < b.limit) {
		b.limit = min(limit, maxBatch)
	}
}

// run calls do for the operations from 0 to total, a range at a time. do returns how many it did,
// which must be one or more unless it fails.
func (b *batcher) run(total int, do func(from, to int) (int, error)) error {
	size := b.size()
	for from := 0; from < total; {
		n := min(size, total-from)
		done, err := do(from, from+n)
		switch {
		case err == nil:
			from += done
			size = min(size+size/8+1, b.size()) // one large value shouldn't slow all the rest
		case n > 1 && errors.Is(err, ua.StatusBadTooManyOperations):
			size = n / 2
			b.lower(size)
		case n > 1 && TooLarge(err):
			size = n / 2
		default:
			return err
		}
	}
	return nil
}

// TooLarge reports whether a smaller request may succeed.
func TooLarge(err error) bool {
	return hasStatus(err, ua.StatusBadRequestTooLarge, ua.StatusBadResponseTooLarge, ua.StatusBadEncodingLimitsExceeded,
		ua.StatusBadTCPMessageTooLarge, ua.StatusBadOutOfMemory)
}

// refused reports whether asking again would get the same error. A status that isn't known to pass
// counts as permanent: otherwise one structure could hold up its subscription for ever.
func refused(err error) bool {
	if _, fault := errors.AsType[ua.StatusCode](err); !fault {
		return errors.Is(err, errTooMany) || errors.Is(err, errAnswer)
	}
	return !hasStatus(err,
		ua.StatusBadTimeout, ua.StatusBadRequestTimeout, ua.StatusBadRequestInterrupted, ua.StatusBadResourceUnavailable,
		ua.StatusBadTCPServerTooBusy, ua.StatusBadServerHalted, ua.StatusBadShutdown,
		ua.StatusBadServerNotConnected, ua.StatusBadCommunicationError, ua.StatusBadConnectionClosed,
		ua.StatusBadSessionIDInvalid, ua.StatusBadSessionClosed, ua.StatusBadSessionNotActivated,
		ua.StatusBadSecureChannelIDInvalid, ua.StatusBadSecureChannelClosed)
}

func hasStatus(err error, codes ...ua.StatusCode) bool {
	code, ok := errors.AsType[ua.StatusCode](err)
	return ok && slices.Contains(codes, code)
}

var errAnswer = errors.New("unusable answer")

// call sends a request that must get a response of type R. It does the decoding itself, to tell a
// response that can never be read from a connection that was lost.
func call[R ua.Response](ctx context.Context, caller Caller, req ua.Request) (R, error) {
	var none R
	body, err := caller.CallRaw(ctx, req)
	if err != nil {
		return none, err
	}
	response, err := guard.Response(body)
	if err != nil {
		return none, fmt.Errorf("%w: %w", errAnswer, err)
	}
	typed, ok := response.(R)
	if !ok {
		return none, fmt.Errorf("%w: a %T for a %T", errAnswer, response, req)
	}
	return typed, nil
}

func checkCount(got, want int) error {
	if got != want {
		return fmt.Errorf("%w: %d results for %d nodes", errAnswer, got, want)
	}
	return nil
}
