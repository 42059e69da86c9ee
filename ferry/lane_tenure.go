package ferry

import (
	"context"
	"slices"
	"time"
)

// idleProducer is how long a producer that sends nothing keeps its connections.
const idleProducer = time.Minute

// tenure delivers the lane's batches until it is to be handed over, or anything
// fails. The lane rides in the convoy while it is quiet, and otherwise runs alone.
func (w *worker) tenure() error {
	defer w.closeProducer()
	w.opened = w.guard.now()
	if err := w.begin(w.stop); err != nil {
		return err
	}
	// A lane that has failed must work alone before it may hold up others.
	alone := w.unsettled || w.failing() && w.mayHaveRows()
	for w.stop.Err() == nil {
		var err error
		switch {
		case alone:
			alone, err = w.tripAlone()
		case w.convoy.impossible.Load():
			w.recovered()
			alone = awaitRows(w.stop, w.convoy.poll, []*worker{w})
		default:
			w.recovered()
			alone, err = w.convoy.ride(w)
		}
		if err != nil {
			return err
		}
	}
	return w.end(w.ctx)
}

// tripAlone reports whether the next trip is to be alone too, and at once.
func (w *worker) tripAlone() (again bool, _ error) {
	if ready, err := w.takeProducer(); !ready {
		return false, err
	}
	l := w.drive(w.ctx, []*laneSender{&w.laneSender})[0]
	if l.err == nil {
		w.recovered()
	}
	return l.backlog || l.found && w.convoy.impossible.Load(), l.err
}

func (w *worker) mayHaveRows() bool {
	ready, err := inTurn(w.stop, w.store.calls, w.store.Ready)
	return err != nil || slices.Contains(ready, w.lane.Lane)
}

// takeProducer makes the lane's producer ready for one call of drive. It reports
// false with no error if the lane is to be handed over.
func (w *worker) takeProducer() (ready bool, err error) {
	// A relay that wakes from a pause past its lease opens no producer,
	// which would fence the lane's new owner for nothing.
	for !ready && err == nil && w.term.live() && w.stop.Err() == nil {
		if w.producer == nil {
			w.opened = w.guard.now()
			err = w.openProducer(w.stop)
		} else if ready, err = w.guard.enter(w.stop, w.producer.Writer(), w.opened); !ready {
			w.closeProducer()
		}
	}
	if !ready {
		if w.stop.Err() != nil {
			err = nil
		}
		return false, err
	}
	if _, ok := w.producer.(convoyProducer); !ok {
		w.convoy.impossible.Store(true)
	}
	return true, nil
}

func (w *worker) drive(ctx context.Context, lanes []*laneSender) []leg {
	defer w.guard.leave(w.producer.Writer())
	legs := w.trip(ctx, lanes)
	if slices.ContainsFunc(legs, func(l leg) bool { return l.msgs != nil }) {
		w.sentAt = time.Now()
	}
	return legs
}

// awaitRows blocks until one of the workers' lanes has rows, and reports false if
// ctx ends first. It closes their producers if that takes long.
func awaitRows(ctx context.Context, poll *poller, workers []*worker) bool {
	lanes, producers := make([]int, len(workers)), false
	for i, w := range workers {
		lanes[i], producers = w.lane.Lane, producers || w.producer != nil
		w.setBusy(time.Time{})
		defer func() { w.setBusy(time.Now()) }()
	}
	if producers {
		brief, cancel := context.WithTimeout(ctx, idleProducer)
		defer cancel()
		if ready := poll.await(brief, lanes); ready || ctx.Err() != nil {
			return ready
		}
		for _, w := range workers {
			w.closeProducer()
		}
	}
	return poll.await(ctx, lanes)
}
