package flow

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
)

// A digest stands for a list of texts. Digests are stored, and ids are made
// from them, so digestOf can never change.
type digest [digestSize]byte

const digestSize = 16

func digestOf(parts ...string) digest {
	b := make([]byte, 0, 256)
	for _, part := range parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(b)
	return digest(sum[:digestSize])
}

const (
	maxWindow = 10_000_000

	// pageSize ids share a record, so a flush writes its new ids and less than
	// a page of old ones.
	pageSize = 64
)

// A window remembers the last events that a partition has folded. They are
// numbered from zero, and page n holds those from n*pageSize.
type window struct {
	size    int64
	pages   map[int64][]digest
	numbers map[digest]int64
	first   int64 // the oldest page
	next    int64 // the next event's number
	dirty   map[int64]struct{}
}

func newWindow(size int) *window {
	return &window{size: int64(size), pages: map[int64][]digest{}, numbers: map[digest]int64{}, dirty: map[int64]struct{}{}}
}

func (w *window) has(id digest) bool {
	number, ok := w.numbers[id]
	return ok && w.next-number <= w.size
}

func (w *window) add(id digest) {
	if w.size == 0 {
		return
	}
	page := w.next / pageSize
	w.pages[page], w.numbers[id], w.dirty[page] = append(w.pages[page], id), w.next, struct{}{}
	w.next++
	for (w.first+1)*pageSize <= w.next-w.size {
		w.drop(w.first)
		w.first++
	}
}

func (w *window) drop(page int64) {
	for _, id := range w.pages[page] {
		if w.numbers[id]/pageSize == page { // or else it has come again since
			delete(w.numbers, id)
		}
	}
	delete(w.pages, page)
	w.dirty[page] = struct{}{}
}

func (w *window) changes(write func(name string, value []byte)) {
	for page := range w.dirty {
		var value []byte
		if ids := w.pages[page]; len(ids) > 0 {
			value = append(make([]byte, 0, 1+len(ids)*digestSize), extendedFormat)
			for _, id := range ids {
				value = append(value, id[:]...)
			}
		}
		write(windowPrefix+strconv.FormatInt(page, 10), value)
	}
}

func (w *window) restore(number string, value []byte) error {
	page, err := strconv.ParseInt(number, 10, 56)
	if err != nil || page < 0 {
		return errDamaged
	}
	if delete(w.pages, page); value == nil {
		return nil
	}
	b, err := payloadUpTo(extendedFormat, value)
	if err != nil {
		return err
	}
	if len(b) == 0 || len(b)%digestSize != 0 || len(b) > pageSize*digestSize {
		return errDamaged
	}
	for id := range slices.Chunk(b, digestSize) {
		w.pages[page] = append(w.pages[page], digest(id))
	}
	return nil
}

// restored indexes the pages, and drops those that the window no longer covers.
func (w *window) restored() {
	pages := slices.Sorted(maps.Keys(w.pages))
	if len(pages) == 0 {
		return
	}
	last := pages[len(pages)-1]
	w.next = last*pageSize + int64(len(w.pages[last]))
	w.first = max(pages[0], (w.next-w.size)/pageSize)
	for _, page := range pages {
		if page < w.first || w.size == 0 {
			w.drop(page)
			continue
		}
		for i, id := range w.pages[page] {
			w.numbers[id] = page*pageSize + int64(i)
		}
	}
}
