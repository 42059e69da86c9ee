package ferry_test

import (
	"context"
	"fmt"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// relay runs the real protocol, and leaves to chance what a real relay decides by
// leases, clocks and backlogs: which lanes it has, which of them travel together,
// under whose id, and when a producer is closed.
func (w *world) relay(prefix string) func() {
	return func() {
		cfg := ferry.RelayConfig{BatchSize: 1 + w.IntN(4), DeadLetterTopic: deadTopic}
		pub := w.without.publisher(simPublisher{w, prefix})
		lanes, held := make([]*ferry.Lane, w.lanes), make([]bool, w.lanes)
		for i := range lanes {
			lanes[i] = ferry.NewLane(simStore{w.store, w}, pub, cfg, i)
		}
		for {
			var convoy []*ferry.Lane
			var numbers []int
			for i, lane := range lanes {
				switch {
				case !held[i] && w.IntN(3) > 0:
					held[i] = lane.Begin() == nil
				case held[i] && w.oneIn(25):
					w.faults[fault{"hand-over", "trip"}]++
					held[i], _ = false, lane.End()
				case w.oneIn(25):
					lane.CloseProducer()
				}
				if held[i] && w.IntN(6) > 0 {
					convoy, numbers = append(convoy, lane), append(numbers, i)
				}
			}
			if len(convoy) == 0 {
				w.sleep(w.IntN(30))
				continue
			}
			driver := convoy[w.IntN(len(convoy))]
			found, errs := driver.Drive(convoy)
			for i, err := range errs {
				if err != nil && (w.without != noEndOfAllLanes || convoy[i] == driver) {
					held[numbers[i]], found = false, false
				}
			}
			if !found {
				w.sleep(w.IntN(20))
			}
		}
	}
}

// firstReleaseRelay works on one lane as the first release does. It shares no code
// with today's relay, and leaves the rows that Kafka refuses to that one.
func (w *world) firstReleaseRelay(prefix string, lane int) func() {
	ctx, store, pub := context.Background(), simStore{w.store, w}, simPublisher{w, prefix}
	tenure := func() {
		open, err := store.Load(ctx, lane)
		if err != nil {
			return
		}
		producer, err := pub.Open(ctx, store.Meta(), lane)
		if err != nil {
			return
		}
		claim := ferry.Claim{Lane: lane, Token: open.Token, Writer: producer.Writer(), MaxRows: 2, MaxBytes: 1 << 20, Hold: ferry.Cause{Kind: ferry.KindHeld, Holds: true}}
		if len(open.Positions) > 0 && open.Writer != "" {
			if producer.Fence(ctx, open.Writer) != nil {
				return
			}
			receipt, err := producer.Receipt(ctx, open.Writer)
			if claim.Landed = receipt == open.Token; err != nil {
				return
			}
			if claim.Landed && open.Writer[len(open.Writer)-1] != byte('0'+lane) {
				w.faults[fault{"first release settles a convoy", "receipt"}]++
			}
		}
		for {
			claim.Prev, claim.Token = claim.Token, fmt.Sprint(w.Uint64())
			claimed, err := store.Claim(ctx, claim)
			if err != nil {
				return
			}
			if claim.Landed = len(claimed.Rows) > 0; !claim.Landed {
				w.sleep(10)
				continue
			}
			msgs := make([]ferry.Message, len(claimed.Rows))
			for i, row := range claimed.Rows {
				msgs[i], _ = row.Message()
			}
			if refusals, _ := producer.Screen(ctx, msgs); len(refusals) > 0 || producer.Send(ctx, msgs, claim.Token) != nil {
				return
			}
		}
	}
	return func() {
		for {
			w.sleep(w.IntN(60))
			tenure()
		}
	}
}
