package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// Three topics share every lane of an outbox when one broker of three is killed.
// One has the usual three replicas. One has a single replica, and so a partition
// that goes offline. One needs all three in sync.
func TestLongOfflinePartitionStopsOnlyItsOwnTopic(t *testing.T) {
	testkit.Long(t)
	for _, protocol := range []int{2, 1} {
		t.Run(fmt.Sprint("protocol ", protocol), func(t *testing.T) {
			k := testkit.StartKafka(t, testkit.KafkaConfig{Protocol: protocol, Nodes: 3, Properties: []string{"broker.session.timeout.ms=9000"}})
			const single = "single-replica"
			_, err := testkit.Admin(t, k.Brokers).CreateTopic(t.Context(), partitions, 1, nil, single)
			testkit.Must(t, err)

			s := setup{
				outbox: sharedPostgres(t).create(t), cluster: cluster{k.Brokers, k.Nodes},
				lease: time.Hour, backlog: batchSize, pause: 100 * time.Millisecond, interleaved: true,
			}
			healthy := newRun(t, s)
			var sick []*run
			for _, s.topic = range []string{single, testkit.Topic(t, k.Brokers, partitions, "min.insync.replicas=3")} {
				sick = append(sick, newRun(t, s))
			}
			healthy.addRelay().start()
			healthy.addRelay().start()
			healthy.awaitShares(healthy.relays...)
			for _, r := range sick {
				r.catchUp()
			}

			k.Nodes[2].Kill()
			for _, r := range sick {
				healthy.await("a relay says why events wait for "+r.topic, func() bool {
					return slices.ContainsFunc(healthy.relays, func(x *relay) bool { return x.logged("waiting for their topic", r.topic, "partition") })
				})
			}
			healthy.await("events wait in every lane", func() bool {
				return !slices.ContainsFunc(healthy.status().Lanes, func(l ferry.LaneStatus) bool { return l.Held == 0 })
			})
			for range 3 {
				for _, r := range sick {
					r.moreBacklog.Add(2 * batchSize)
					r.fill()
				}
				healthy.catchUp()
			}
			t.Logf("the healthy topic flows, past %d events that wait", healthy.status().Held)

			k.Nodes[2].Start()
			healthy.awaitReplicas()
			for _, r := range sick {
				r.catchUp()
				r.stopWriters()
			}
			healthy.await("no event waits", func() bool { return healthy.status().Held == 0 })
			for _, r := range append([]*run{healthy}, sick...) {
				r.judge(r.finish(1))
			}
		})
	}
}
