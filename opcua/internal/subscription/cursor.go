package subscription

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"time"

	"github.com/uabridge/uabridge/opcua/internal/ledger"
)

var (
	processStart = time.Now()
	processRun   = rand.Uint32() | 1
)

// steadyMS is the clock that the ledger calls ours. Setting the box's clock doesn't move it.
func steadyMS() int64 { return processStart.UnixMilli() + time.Since(processStart).Milliseconds() }

// A boot is one start of the box, as a process sees it. It is zero where the system doesn't tell.
type boot struct {
	ID uint32 `json:"id"`
	MS int64  `json:"ms"` // when it was, on that process's steady clock
}

var thisBoot = readBoot()

func readBoot() boot {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	uptime, _ := os.ReadFile("/proc/uptime")
	var seconds float64
	if _, err := fmt.Sscan(string(uptime), &seconds); err != nil || len(id) == 0 {
		return boot{}
	}
	return boot{crc32.ChecksumIEEE(id), steadyMS() - int64(seconds*1000)}
}

// writer says who stored a moment, and how far the box's clock had been set since that process began.
type writer struct {
	Run   uint32 `json:"run"`
	SetMS int64  `json:"set_ms"`
	Boot  boot   `json:"boot"`
}

func thisWriter() writer { return writer{processRun, time.Now().UnixMilli() - steadyMS(), thisBoot} }

// carryOver moves a moment that w stored onto this process's steady clock. While the box stays up its
// uptime does that exactly, and the moment counts as this run's. Otherwise there is only the box's clock.
func (w writer) carryOver(m *ledger.Moment) {
	switch {
	case w.Run == processRun:
	case w.Boot.ID == 0 || w.Boot.ID != thisBoot.ID:
		m.Ours += w.SetMS - thisWriter().SetMS
	default:
		m.Ours += thisBoot.MS - w.Boot.MS
		if m.Run == w.Run {
			m.Run = processRun
		}
	}
}

// A position is one subscription's part of the cursor.
type position struct {
	taken  sequence
	stored int
	mark   ledger.Mark
}

// A cursor is cursorTag and a row of varints: its writer, then serial and position of each
// subscription and group of polled items. Format 1 had 16 bytes for each, and began with a serial's highest byte.
const cursorTag = 0xFF

func (s *Stream) saveCursor() {
	w := thisWriter()
	cursor := appendVarints(append(make([]byte, 0, 64), cursorTag), int64(w.Run), w.SetMS, int64(w.Boot.ID), w.Boot.MS)
	add := func(serial uint32, p position) {
		at := p.mark.Drained
		cursor = appendVarints(cursor, int64(serial), int64(p.taken), at.Server, at.Ours-at.Server, int64(at.Run^w.Run), int64(p.mark.Carried), int64(p.stored))
	}
	for _, sub := range s.state.Subscriptions {
		add(sub.Serial, position{taken: sub.taken, mark: sub.ledger.Mark(), stored: sub.stored})
	}
	for _, g := range s.polls.groups {
		add(g.serial(), position{mark: g.ledger.Mark()})
	}
	s.update.Cursor, s.cursorSaved = cursor, time.Now()
}

func appendVarints(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

// parseCursor returns the positions by serial.
func parseCursor(cursor []byte) map[uint32]position {
	positions := map[uint32]position{}
	if len(cursor) == 0 || cursor[0] != cursorTag {
		for ; len(cursor) >= 16; cursor = cursor[16:] {
			drained := ledger.ByServer(int64(binary.BigEndian.Uint64(cursor[8:])))
			positions[binary.BigEndian.Uint32(cursor)] = position{sequence(binary.BigEndian.Uint32(cursor[4:])), 0, ledger.Mark{Drained: drained}}
		}
		return positions
	}
	cursor = cursor[1:]
	next := func() int64 {
		n, size := binary.Varint(cursor)
		cursor = cursor[min(max(size, 1), len(cursor)):]
		return n
	}
	w := writer{uint32(next()), next(), boot{uint32(next()), next()}}
	for len(cursor) > 0 {
		serial, taken, server := uint32(next()), sequence(next()), next()
		mark := ledger.Mark{Drained: ledger.Moment{Server: server, Ours: server + next(), Run: uint32(next()) ^ w.Run}, Carried: uint32(next())}
		w.carryOver(&mark.Drained)
		positions[serial] = position{taken, int(next()), mark}
	}
	return positions
}
