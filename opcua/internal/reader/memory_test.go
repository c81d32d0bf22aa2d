// With the race detector, the compiler allocates twice to grow a slice.

//go:build !race

package reader

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

func heap() (live, allocated int) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc), int(m.TotalAlloc)
}

func TestLargeValuesAreCopiedOnceAndNotKept(t *testing.T) {
	const total = 16 << 20
	for name, variant := range map[string][]byte{
		"2 MB strings":      wire(String, strings.Repeat("x", 2<<20)),
		"ones with escapes": wire(String, strings.Repeat("a line of some thirty letters.\r\n", 1<<16)),
		"10 kB strings":     wire(String, strings.Repeat("x", 10<<10)),
		"2 MB of bytes":     wire(ByteString, strings.Repeat("x", 2<<20)),
	} {
		d := NewDecoder(testTypes)
		idle, _ := heap()
		m := message(changes(slices.Repeat([][]byte{variant}, total/len(variant))...))
		_, before := heap()
		n, err := d.Decode(t.Context(), m)
		if err != nil || n.Cause != nil || len(n.Values) != total/len(variant) {
			t.Fatalf("%s: %v, %v", name, err, n.Cause)
		}
		_, after := heap()
		d.Release()
		kept, _ := heap()
		if after-before > total*3/2 || kept-idle > 2<<20 {
			t.Errorf("%d MiB of %s took %d MiB to decode, and %d MiB are kept", total>>20, name, (after-before)>>20, (kept-idle)>>20)
		}
		runtime.KeepAlive(d)
	}
}
