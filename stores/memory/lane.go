package memory

import (
	"cmp"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A lane keeps its queue and its letters in order of position.
type lane struct {
	queue   []ferry.Row
	letters []ferry.Letter
	open    ferry.Batch
}

func (l *lane) findRow(pos uint64) (int, bool) {
	return slices.BinarySearchFunc(l.queue, pos, func(r ferry.Row, pos uint64) int { return cmp.Compare(r.Pos, pos) })
}

func (l *lane) findLetter(pos uint64) (int, bool) {
	return slices.BinarySearchFunc(l.letters, pos, func(r ferry.Letter, pos uint64) int { return cmp.Compare(r.Pos, pos) })
}

func (l *lane) enqueue(row ferry.Row) {
	i, _ := l.findRow(row.Pos)
	l.queue = slices.Insert(l.queue, i, row)
}

// dequeue removes rows and returns them. They are near the front of the queue, so
// it closes each gap by shifting the few rows before it, not the many after it.
func (l *lane) dequeue(positions []uint64) []ferry.Row {
	removed := make([]ferry.Row, 0, len(positions))
	for _, pos := range positions {
		if i, ok := l.findRow(pos); ok {
			removed = append(removed, l.queue[i])
			copy(l.queue[1:], l.queue[:i])
			l.queue[0] = ferry.Row{}
			l.queue = l.queue[1:]
		}
	}
	return removed
}

func (l *lane) setAside(positions []uint64, cause ferry.Cause) {
	for _, row := range l.dequeue(positions) {
		i, _ := l.findLetter(row.Pos)
		l.letters = slices.Insert(l.letters, i, ferry.Letter{Row: row, Cause: cause})
	}
}

func (l *lane) resolve(positions []uint64, discard bool) (found int) {
	l.letters = slices.DeleteFunc(l.letters, func(letter ferry.Letter) bool {
		_, listed := slices.BinarySearch(positions, letter.Pos)
		if listed {
			found++
			if !discard {
				l.enqueue(letter.Row)
			}
		}
		return listed
	})
	return found
}

func (l *lane) holds() map[int64]uint64 {
	holds := map[int64]uint64{}
	for _, letter := range slices.Backward(l.letters) {
		if letter.Holds {
			holds[letter.Group] = letter.Pos
		}
	}
	return holds
}

func (l *lane) stats() ferry.LaneStats {
	stats := ferry.LaneStats{Pending: len(l.queue)}
	if len(l.queue) > 0 {
		stats.Oldest = l.queue[0].Time
	}
	for _, letter := range l.letters {
		if letter.Kind.Dead() {
			stats.Dead++
		} else {
			stats.Held++
		}
	}
	return stats
}

func positions(rows []ferry.Row) []uint64 {
	all := make([]uint64, len(rows))
	for i, row := range rows {
		all[i] = row.Pos
	}
	return all
}
