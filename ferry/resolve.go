package ferry

import (
	"context"
	"iter"
)

const letterPage = 1000

// letterPages reads a lane's letters, brief, in order of position.
func letterPages(ctx context.Context, store Store, lane int) iter.Seq2[[]Letter, error] {
	return func(yield func([]Letter, error) bool) {
		for q := (LetterQuery{Lane: lane, Limit: letterPage, Brief: true}); ; {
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

func (r *resolver) walk(ctx context.Context, lanes []int) error {
	for _, lane := range lanes {
		holding := map[int64]bool{}
		for page, err := range letterPages(ctx, r.store, lane) {
			if err != nil {
				return err
			}
			var chosen, freed []uint64
			for _, l := range page {
				switch {
				case r.choose(l):
					chosen = append(chosen, l.Pos)
				case l.Kind == KindHeld && !holding[l.Group]:
					freed = append(freed, l.Pos)
				case l.Holds:
					holding[l.Group] = true
				}
			}
			if err := r.resolve(ctx, Resolution{lane, chosen, r.discard}, &r.chosen); err != nil {
				return err
			}
			if err := r.resolve(ctx, Resolution{lane, freed, false}, &r.freed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *resolver) resolve(ctx context.Context, res Resolution, count *int) error {
	if len(res.Positions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	n, err := r.store.Resolve(ctx, res)
	if err != nil {
		return err
	}
	if *count += n; r.progress != nil {
		r.progress(r.chosen + r.freed)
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
