package flow

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// evicting makes the broker evict a member that stalls while another joins.
func evicting() []kgo.GroupOpt {
	return []kgo.GroupOpt{kgo.BlockRebalanceOnPoll(), kgo.Balancers(kgo.RangeBalancer()), kgo.RebalanceTimeout(2 * time.Second)}
}

// succeeding is evicting for a member that must get partition 0. The range
// assignor serves members with an instance id first.
func (r groupRig) succeeding() []kgo.GroupOpt {
	if r.serverSide {
		return append(evicting(), kgo.InstanceID("successor"))
	}
	return evicting()
}

// A groupRig is a rig whose members use one of the two group protocols.
type groupRig struct {
	*rig
	serverSide bool
}

// eachGroupProtocol runs test under each pair of a group and a transaction protocol.
func eachGroupProtocol(t *testing.T, partitions int, test func(groupRig)) {
	t.Parallel()
	for name, serverSide := range map[string]bool{"classic": false, "KIP-848": true} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, partitions, func(r *rig) { test(groupRig{r, serverSide}) })
		})
	}
}

func (r groupRig) node(fold textFold, cfg Config) *node {
	if r.serverSide {
		cfg.GroupOptions = append(cfg.GroupOptions, kgo.ServerSideBalancer())
	}
	n := r.rig.node(fold, cfg)
	n.cluster.Options = append(n.cluster.Options, kgo.WithHooks(new(hurry)))
	r.Cleanup(func() {
		if joins, beats := n.proxy.Count(kmsg.JoinGroup), n.proxy.Count(kmsg.ConsumerGroupHeartbeat); joins > 0 == r.serverSide || beats > 0 != r.serverSide {
			r.Errorf("a member used the other group protocol: %d joins and %d new heartbeats", joins, beats)
		}
	})
	return n
}

func (r groupRig) start(fold textFold, cfg Config) *node { return r.node(fold, cfg).start() }

// hurry is a hook that makes a member of KIP-848 send heartbeats more often than
// every five seconds, which is the least that the broker would ask for.
type hurry struct{ member atomic.Pointer[kgo.Client] }

func (h *hurry) OnNewClient(client *kgo.Client) {
	if client.OptValue(kgo.ConsumerGroup) != "" {
		h.member.Store(client)
	}
}

func (h *hurry) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.ConsumerGroupHeartbeat.Int16() {
		time.AfterFunc(100*time.Millisecond, h.member.Load().ForceRebalance)
	}
}

func isEpochFence(err error) bool {
	return errors.Is(err, ferry.ErrFenced) && (errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch))
}

func TestTeardownAfterEvictionKeepsTheSuccessorsSnapshotAndOffset(t *testing.T) {
	t.Parallel()
	t.Run("in memory", func(t *testing.T) { testTeardownAfterEviction(t, false) })
	t.Run("disk cache", func(t *testing.T) { testTeardownAfterEviction(t, true) })
}

func testTeardownAfterEviction(t *testing.T, cached bool) {
	eachGroupProtocol(t, 2, func(r groupRig) {
		// The third owner inherits A's cache. An earlier run leaves checkpoints
		// for that to note, or it would count as empty.
		var cacheA, cacheB Cache
		if cached {
			cacheA, cacheB = r.newCache(), r.newCache()
			earlier := r.start(concat(), Config{GroupOptions: evicting()})
			earlier.recoveries.Await(r, 2)
			r.must(earlier.stop())
		}

		// A stalls in both partitions. One stall ends in the error. The other
		// ends well, which leaves the teardown whole, stale state to flush.
		// Under KIP-848 A is asked for the first partition alone, and learns of its
		// eviction as soon as it has given that up.
		keys := []string{"whole", "failing"}
		stalls := map[string]*gate{"failing": r.gate(), "whole": r.gate()}
		errStalled := errors.New("the stall ended badly")
		for partition, key := range keys {
			r.write(int32(partition), key+"=1", key+"=2", key+"=3", key+"=4", key+"=5")
		}
		a := r.start(concat(func(_ context.Context, entry *textEntry, event string) error {
			if event != "3" {
				return nil
			}
			if stalls[entry.Key()].pass(); entry.Key() == "failing" {
				return errStalled
			}
			return nil
		}), Config{GroupOptions: evicting(), Cache: cacheA})
		for partition, key := range keys {
			stalls[key].arrivals.Await(r, 1)
			r.expectSaved(int32(partition), noOffset)
		}

		b := r.start(concat(), Config{GroupOptions: r.succeeding(), FlushCount: 5, Cache: cacheB})
		for partition := range keys {
			r.awaitCommit(int32(partition), 5)
		}
		r.equal("partitions that A believes it owns", len(a.Stats().Partitions), 2)

		stalls["failing"].open()
		a.errors.Await(r, 1)
		stalls["whole"].open()
		if err := a.wait(); !errors.Is(err, errStalled) {
			r.Fatalf("A ended with %v, want the fold's error", err)
		}
		for partition, key := range keys {
			r.expectSaved(int32(partition), 5, key+"=12345")
		}
		if err := a.errors.Await(r, 2)[1]; !isEpochFence(err) {
			r.Fatalf("the flush in A's teardown ended with %v, want a refusal by epoch", err)
		}
		r.equal("A's refused flushes", a.Stats().Fenced, int64(1))

		r.must(b.stop())
		c := r.start(concat(), Config{GroupOptions: r.succeeding(), FlushCount: 1, Cache: cacheA})
		for _, recovered := range c.recoveries.Await(r, 2) {
			r.equal("the third owner's offset and keys", fmt.Sprint(recovered.Offset, recovered.Keys), "5 1")
			r.equal("it began from A's cache", recovered.Warm, cached)
		}
		for partition, key := range keys {
			r.write(int32(partition), key+"=6")
			r.awaitCommit(int32(partition), 6)
			r.expectSaved(int32(partition), 6, key+"=123456")
		}
	})
}

// stalledWriter joins the group and returns partition 0's writer. The member
// then stalls, so what the test writes does not depend on what a tenure would.
func (r groupRig) stalledWriter() (*writer, *faultproxy.Proxy) {
	a, stall := r.node(concat(), Config{GroupOptions: evicting()}), r.gate()
	var writers testkit.Log[*writer]
	a.runTenure = func(ctx context.Context, w *worker) error {
		writer, err := a.openWriter(ctx, w.Partition, newOwner(w.Client.GroupMetadata))
		if err != nil {
			return err
		}
		defer writer.Close()
		writers.Add(writer)
		stall.pass()
		<-ctx.Done()
		return nil
	}
	a.start()
	return writers.Await(r, 1)[0], a.proxy
}

// save flushes a state of the key "k" that has one byte for each record.
func (r *rig) save(w *writer, state string) error {
	t := newTable[string]()
	t.set("k", state)
	value, err := t.snapshot(text{}, "k")
	r.must(err)
	return w.flush(r.Context(), []*kgo.Record{w.snapshotRecord(snapshotPrefix+"k", value)}, newCheckpoint(r.group, r.input, w.input, int64(len(state))))
}

// requests returns a function that counts the requests sent from now on.
func requests(proxy *faultproxy.Proxy, keys ...kmsg.Key) func() int {
	count := func() (n int) {
		for _, key := range keys {
			n += proxy.Count(key)
		}
		return n
	}
	before := count()
	return func() int { return count() - before }
}

func TestStaleWriteIsRefusedOnTheEpochBeforeAnyOffsetCommit(t *testing.T) {
	eachGroupProtocol(t, 1, func(r groupRig) {
		r.write(0, "1", "2", "3", "4", "5")
		stale, proxy := r.stalledWriter()
		r.must(r.save(stale, "1"))
		r.start(concat(), Config{GroupOptions: r.succeeding(), FlushCount: 4})
		r.awaitCommit(0, 5)

		writes := requests(proxy, kmsg.AddPartitionsToTxn, kmsg.Produce)
		commits := requests(proxy, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn)
		if err := r.save(stale, "12"); !isEpochFence(err) {
			r.Fatalf("the stale write ended with %v, want a refusal by epoch", err)
		}
		r.equal("the write was attempted", writes() > 0, true)
		r.equal("requests to commit", commits(), 0)
		r.expectSaved(0, 5, "k=12345")
	})
}

func TestGenerationFencesAWriterWhoseSuccessorHasNotInitialised(t *testing.T) {
	eachGroupProtocol(t, 1, func(r groupRig) {
		r.write(0, "1", "2")
		stale, proxy := r.stalledWriter()
		r.must(r.save(stale, "1"))

		// The successor owns the partition, and has no producer.
		var assigned testkit.Log[int]
		opts := []kgo.Opt{
			kgo.ConsumerGroup(r.group), kgo.ConsumeTopics(r.input), kgo.DisableAutoCommit(),
			kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, p map[string][]int32) {
				if len(p[r.input]) > 0 {
					assigned.Add(len(p[r.input]))
				}
			}),
		}
		for _, opt := range r.succeeding() {
			opts = append(opts, opt)
		}
		if r.serverSide {
			opts = append(opts, kgo.ServerSideBalancer(), kgo.WithHooks(new(hurry)))
		}
		r.client(opts...)
		r.equal("the successor's partitions", assigned.Await(r, 1)[0], 1)

		offsetCommits := requests(proxy, kmsg.TxnOffsetCommit)
		err := r.save(stale, "12")
		if !errors.Is(err, ferry.ErrFenced) || !errors.Is(err, kerr.UnknownMemberID) || isEpochFence(err) {
			r.Fatalf("the stale write ended with %v, want a refusal by the group", err)
		}
		r.equal("offset commits attempted", offsetCommits(), 1)
		r.expectSaved(0, 1, "k=1")

		// Nor does the evicted member take the transactional.id back.
		inits := requests(proxy, kmsg.InitProducerID)
		if _, err := stale.openWriter(r.Context(), 0, stale.owner); !errors.Is(err, kerr.UnknownMemberID) {
			r.Fatalf("a new tenure began with %v, want a refusal by the group", err)
		}
		r.equal("initialisations", inits(), 0)
	})
}

func TestOffsetNeedsTheLiveMemberAndGeneration(t *testing.T) {
	for name, c := range map[string]struct {
		distort func(o owner) owner
		sent    bool
	}{
		"old generation": {sent: true, distort: func(o owner) owner {
			_, generation := o.live()
			return newOwner(func() (string, int32) { return o.member, generation - 1 })
		}},
		"empty member id": {distort: func(owner) owner { return newOwner(func() (string, int32) { return "", -1 }) }},
		"rejoined":        {distort: func(o owner) owner { return owner{"an earlier id", o.live} }},
	} {
		t.Run(name, func(t *testing.T) {
			eachGroupProtocol(t, 1, func(r groupRig) {
				w, proxy := r.stalledWriter()
				w.owner = c.distort(w.owner)
				if err := r.save(w, "1"); !errors.Is(err, errNotOwner) || !errors.Is(err, ferry.ErrFenced) {
					r.Fatalf("got %v, want ErrFenced", err)
				}
				r.equal("the offset was sent", proxy.Count(kmsg.TxnOffsetCommit) > 0, c.sent)
				r.expectSaved(0, noOffset)
			})
		})
	}
}

func TestCommitThatCrossesARebalanceIsSentAgain(t *testing.T) {
	eachGroupProtocol(t, 1, func(r groupRig) {
		a := r.start(concat(), Config{FlushCount: 1})
		a.recoveries.Await(r, 1)
		commit := a.proxy.Hold(kmsg.TxnOffsetCommit)
		r.write(0, "1")
		testkit.Eventually(r, "A's commit is held", commit.Happened)

		// A keeps its partition, under a new generation or epoch.
		_, before := a.client.Load().GroupMetadata()
		r.start(concat(), Config{})
		testkit.Eventually(r, "A hears of the rebalance", func() bool { _, now := a.client.Load().GroupMetadata(); return now > before })
		commit.Release()
		a.flushes.Await(r, 1)
		r.equal("commits sent", a.proxy.Count(kmsg.TxnOffsetCommit) > 1, true)
		r.equal("A's errors and recoveries", fmt.Sprint(a.errors.All(), len(a.recoveries.All())), "[] 1")
		r.expectSaved(0, 1, "k=1")
	})
}

func TestNewOwnerAbortsTheOpenTransaction(t *testing.T) {
	eachGroupProtocol(t, 1, func(r groupRig) {
		out := testkit.Topic(r, r.brokers, 1)
		a := r.start(concat(emitTo(out)), Config{GroupOptions: evicting(), FlushCount: 2, FlushTimeout: 5 * time.Minute})
		a.recoveries.Await(r, 1)
		commit := a.proxy.Hold(kmsg.EndTxn)
		r.write(0, "1", "2", "3")
		testkit.Eventually(r, "A's commit is held", commit.Happened)

		r.start(concat(emitTo(out)), Config{GroupOptions: r.succeeding(), FlushCount: 3})
		r.awaitCommit(0, 3)
		commit.Release()
		if err := a.errors.Await(r, 1)[0]; !isEpochFence(err) {
			r.Fatalf("A's commit ended with %v, want a refusal by epoch", err)
		}
		r.expectSaved(0, 3, "k=123")
		r.equal("emitted", r.values(out), []string{"1", "12", "123"})
	})
}

func TestLostPartitionIsNotFlushed(t *testing.T) {
	eachGroupProtocol(t, 1, func(r groupRig) {
		r.write(0, "1", "2")
		a := r.start(concat(), Config{})
		a.folded.Await(r, 2)

		id, _ := a.client.Load().GroupMetadata()
		leave := kmsg.NewPtrLeaveGroupRequest()
		leave.Group, leave.Members = r.group, []kmsg.LeaveGroupRequestMember{{MemberID: id}}
		_, err := leave.RequestWith(r.Context(), r.producer)
		r.must(err)

		r.equal("folded, after joining again", a.folded.Await(r, 4), []string{"1", "2", "1", "2"})
		r.equal("released", a.releases.Await(r, 1), []int32{0})
		r.equal("flushes attempted", a.proxy.Count(kmsg.AddOffsetsToTxn), 0)
		r.must(a.stop())
		r.expectSaved(0, 2, "k=12")
	})
}

func TestFlushHappensOnceWhateverTheNetworkLoses(t *testing.T) {
	eachProtocol(t, 1, func(r *rig) {
		out := testkit.Topic(r, r.brokers, 1)
		a := r.start(concat(emitTo(out)), Config{FlushCount: 1})
		a.recoveries.Await(r, 1)
		var state string
		var states []string
		for _, key := range []kmsg.Key{kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
			for _, drop := range []func(kmsg.Key) *faultproxy.Fault{a.proxy.DropRequest, a.proxy.DropReply} {
				fault, event := drop(key), fmt.Sprint(len(state))
				r.write(0, event)
				state += event
				states = append(states, state)
				r.awaitCommit(0, int64(len(state)))
				testkit.Eventually(r, "the fault hits "+key.Name(), fault.Happened)
			}
		}
		r.must(a.stop())
		r.expectSaved(0, 8, "k=01234567")
		r.equal("emitted", r.values(out), states)
	})
}
