// Package wait lets tests wait for a condition in place of a time.
package wait

import (
	"testing"
	"time"
)

// Patience is how long a test waits for a condition. It is long because machines are overloaded.
const Patience = 2 * time.Minute

// Until waits until a condition holds, and fails the test after Patience. It asks less often the
// longer it waits, since asking can cost a request.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(min(time.Millisecond+time.Since(began)/10, 20*time.Millisecond)) {
		if time.Since(began) > Patience {
			t.Fatalf("waited %s in vain for this: %s", Patience, what)
		}
	}
}
