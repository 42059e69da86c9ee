package system

import (
	"context"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// createDirect makes a channel stand in for the database. Its relay is a
// goroutine that sends whatever is waiting as one batch.
func (o *Outbox) createDirect() {
	waiting := make(chan kgo.Record, 1<<14)
	o.Enqueue = func(ctx context.Context, orders []workload.Order) error {
		for _, order := range orders {
			record := kgo.Record{Key: []byte(order.Customer), Value: encode(order)}
			if o.Headers {
				record.Headers = newLabels().headers()
			}
			select {
			case waiting <- record:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	o.start = func(ctx context.Context) (Relay, error) {
		p, err := o.lab.newProducer(o.Spec, 0)
		if err != nil {
			return nil, err
		}
		stop, cancel := context.WithCancel(ctx)
		r := &directRelay{cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(r.done)
			defer p.Close()
			for r.err == nil {
				select {
				case <-stop.Done():
					return
				case first := <-waiting:
					batch := []kgo.Record{first}
					for range len(waiting) {
						batch = append(batch, <-waiting)
					}
					r.err = p.send(ctx, batch)
				}
			}
		}()
		return r, nil
	}
}

type directRelay struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (r *directRelay) Stop(context.Context) error {
	r.Kill()
	return r.err
}

func (r *directRelay) Kill() {
	r.cancel()
	<-r.done
}

func (r *directRelay) PID() int { return os.Getpid() }
