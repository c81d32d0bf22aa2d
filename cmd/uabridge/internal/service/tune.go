package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector fits Go's garbage collector to a small box, unless GOGC is set. Our heap is mostly
// tags and buffers that stay, so it needs little room to grow. A high rate, a draining backlog and
// reading the UNS make garbage, though, and in little room would spend a third of their time on it.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	allocated, before, ticks := heap[0].Value.Uint64(), uint64(0), time.Tick(time.Second)
	for {
		metrics.Read(heap)
		lately := heap[0].Value.Uint64() - allocated
		// The quieter of two seconds counts, so that a burst, such as the start, gets no room.
		debug.SetGCPercent(growthPercent(min(before, lately), heap[1].Value.Uint64()))
		allocated, before = allocated+lately, lately
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// growthPercent aims at a few collections a second, with a tenth to a half of the live heap as room.
func growthPercent(bytesPerSecond, live uint64) int {
	const mostRoom = 8 << 20 // or a browse of many tags would set the peak
	return int(min(max(100*min(bytesPerSecond/4, mostRoom)/max(live, 1), 10), 50))
}
