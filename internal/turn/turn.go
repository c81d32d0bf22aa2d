// Package turn has a lock that a caller can stop waiting for.
package turn

import "context"

// A Turn is a lock that can be waited for with a context.
type Turn chan struct{}

// New returns a free Turn.
func New() Turn { return make(Turn, 1) }

// Take waits for the Turn. Those who wait get it in order.
func (t Turn) Take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Leave frees the Turn.
func (t Turn) Leave() { <-t }
