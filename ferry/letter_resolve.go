package ferry

import (
	"context"
	"iter"
	"slices"
)

const letterPage = 1000

// letterPages reads a lane's letters, brief, in order of position.
func letterPages(ctx context.Context, store Store, lane int, after uint64) iter.Seq2[[]Letter, error] {
	return func(yield func([]Letter, error) bool) {
		for q := (LetterQuery{Lane: lane, After: after, Limit: letterPage, Brief: true}); ; {
			call, cancel := context.WithTimeout(ctx, storeTimeout)
			page, err := store.Letters(call, q)
			cancel()
			if !yield(page, err) || err != nil || len(page) < letterPage {
				return
			}
			q.After = page[len(page)-1].Pos
		}
	}
}

// A resolver redrives or discards the letters that it chooses, and frees the
// held letters that then have nothing ahead of them.
//
// It needs no lock and may die at any point. A letter that returns to the
// queue too early is held again by the next claim, and one that is left behind
// keeps its key waiting until the next sweep; neither breaks the order.
type resolver struct {
	store    Store
	choose   func(Letter) bool
	discard  bool
	progress func(done int)

	chosen, freed int
}

// maxPasses bounds how often a walk reads on, for letters that came meanwhile.
const maxPasses = 100

func (r *resolver) walk(ctx context.Context, lanes []int) error {
	for _, lane := range lanes {
		// Claims go on holding a busy key's events until its last letter is
		// freed. Any that were left would keep the key held until the next sweep.
		at := cursor{lane: lane, holding: map[int64]bool{}}
		for range maxPasses {
			chosen, freed, err := r.read(ctx, &at)
			if err != nil {
				return err
			}
			if err := r.resolve(ctx, Resolution{lane, chosen, r.discard}, &r.chosen); err != nil {
				return err
			}
			if err := r.resolve(ctx, Resolution{lane, freed, false}, &r.freed); err != nil {
				return err
			}
			if len(freed) == 0 && (len(chosen) == 0 || r.discard) {
				break
			}
		}
	}
	return nil
}

// A cursor is how far a lane's letters have been read, and which groups are
// held by letters that stay.
type cursor struct {
	lane    int
	after   uint64
	holding map[int64]bool
}

func (r *resolver) read(ctx context.Context, at *cursor) (chosen, freed []uint64, _ error) {
	for page, err := range letterPages(ctx, r.store, at.lane, at.after) {
		if err != nil {
			return nil, nil, err
		}
		for _, l := range page {
			switch at.after = l.Pos; {
			case r.choose(l):
				chosen = append(chosen, l.Pos)
			case l.Kind == KindHeld && !at.holding[l.Group]:
				freed = append(freed, l.Pos)
			case l.Holds:
				at.holding[l.Group] = true
			}
		}
	}
	return chosen, freed, nil
}

// resolve carries out res a page at a time. It discards from the back, or a
// sweep could free the later letters once those that held them were gone.
func (r *resolver) resolve(ctx context.Context, res Resolution, count *int) error {
	pages := slices.Collect(slices.Chunk(res.Positions, letterPage))
	if res.Discard {
		slices.Reverse(pages)
	}
	for _, res.Positions = range pages {
		call, cancel := context.WithTimeout(ctx, storeTimeout)
		n, err := r.store.Resolve(call, res)
		cancel()
		if err != nil {
			return err
		}
		if *count += n; r.progress != nil {
			r.progress(r.chosen + r.freed)
		}
	}
	return nil
}

func allLanes(store Store) []int {
	lanes := make([]int, store.Meta().Lanes)
	for i := range lanes {
		lanes[i] = i
	}
	return lanes
}
