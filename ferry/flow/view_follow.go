package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// watchInterval is how often a view that nobody asks looks at its topic. The
// client alone would sit out an outage, or a deleted topic, without a word.
const watchInterval = 5 * time.Second

const errReplaced = unusableCopy("the snapshot topic was deleted, or has other partitions")

// errSkipped makes a view that had caught up check its anchors. The offsets are
// those of an aborted flush, or were compacted while the view stood still.
var errSkipped = errors.New("offsets were skipped")

type mirrorPartition struct {
	states map[string]mirrored
	anchor *anchor
	next   int64 // all below it is in states, as this connection has confirmed
}

// mirrored is a key's encoded state, or why its last snapshot cannot be read.
type mirrored struct {
	state []byte
	err   error
}

// A goal is where each partition ended, at some time after a call of CatchUp.
//
// It counts only if no reader has found a hole since it was set. Compaction may
// have made the hole for the sake of a record beyond the goal.
type goal struct {
	call  int64
	holes int64
	ends  []int64
}

// follow makes one connection after another.
func (m *mirror) follow(ctx context.Context) error {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := m.connect(ctx)
		if m.loggedIn {
			err = afterLogin(err)
		}
		switch _, unusable := errors.AsType[unusableCopy](err); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errSkipped):
			continue
		case unusable:
			m.mu.Lock()
			m.forget()
			m.mu.Unlock()
			m.log.Warn("flow view has no state until it has read the topic from its start", "error", err)
		case isFinal(err):
			return err
		default:
			m.log.Warn("flow view cannot follow its topic for now", "error", err)
		}
		if time.Since(began) > m.retry.Max+kafkax.AdminTimeout {
			failures = 1
		}
		backoff.Sleep(ctx, m.retry.Delay(failures))
	}
}

// connect follows the topic from the partitions' anchors until something fails.
func (m *mirror) connect(ctx context.Context) error {
	client, err := kgo.NewClient(m.cluster.ClientOptions(
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(500*time.Millisecond), // a partition that finds its offset late waits for the fetch under way
	)...)
	if err != nil {
		return final(err)
	}
	defer client.Close()
	topic, err := m.describe(ctx, client)
	if err != nil {
		return err
	}
	m.loggedIn = true

	m.mu.Lock()
	if m.partitions == nil {
		m.topicID = topic.ID
		for range topic.Partitions {
			m.partitions = append(m.partitions, &mirrorPartition{states: map[string]mirrored{}})
		}
	}
	readers, offsets := make([]mirrorReader, len(m.partitions)), map[int32]kgo.Offset{}
	for i, p := range m.partitions {
		if p.next = 0; p.anchor == nil {
			clear(p.states)
		}
		readers[i] = mirrorReader{mirror: m, partition: p, trail: trail{from: p.anchor}, outliner: newOutliner()}
		offsets[int32(i)] = readers[i].trail.start()
	}
	m.goals, m.current = nil, false
	m.mu.Unlock()

	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{m.topic: offsets})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.watch(ctx, client) })
	group.Go(func() error { return m.read(ctx, client, readers) })
	return group.Wait()
}

// describe fails if the topic is not the one that the partitions were read from.
// Only connect changes which that is.
func (m *mirror) describe(ctx context.Context, client *kgo.Client) (member.Topic, error) {
	topic, err := member.Describe(ctx, client, m.topic)
	switch {
	case errors.Is(err, member.ErrNoTopic) && m.partitions == nil:
		return topic, err // a flow may be about to create it
	case errors.Is(err, member.ErrNoTopic), err == nil && m.partitions != nil && (topic.ID != m.topicID || topic.Partitions != len(m.partitions)):
		return topic, errReplaced
	case err != nil:
		return topic, kafkaError("describe the topic", err)
	}
	return topic, nil
}

func (m *mirror) watch(ctx context.Context, client *kgo.Client) error {
	for tick := time.Tick(watchInterval); ; {
		if err := m.setGoal(ctx, client); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-m.asking:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// setGoal takes the high watermarks. The last stable offsets would not do: a
// flush is confirmed a moment before they pass it.
func (m *mirror) setGoal(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	m.mu.RLock()
	g, anchors := goal{call: m.asked, holes: m.holes}, make([]*anchor, len(m.partitions))
	for i, p := range m.partitions {
		anchors[i] = p.anchor
	}
	m.mu.RUnlock()

	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx, m.topic)
	ends, endErr := admin.ListEndOffsets(ctx, m.topic)
	if _, err := m.describe(ctx, client); err != nil { // last, so that the offsets are this topic's
		return err
	}
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return kafkaError("list the topic's offsets", err)
	}
	for i, anchor := range anchors {
		start, hasStart := starts.Lookup(m.topic, int32(i))
		end, hasEnd := ends.Lookup(m.topic, int32(i))
		switch {
		case !hasStart || !hasEnd:
			return fmt.Errorf("the broker's offsets leave partition %d out", i)
		case anchor != nil && anchor.Offset >= end.Offset:
			return errAhead
		case anchor != nil && anchor.Offset < start.Offset:
			return errStale
		case start.Offset == end.Offset:
			end.Offset = 0 // there is nothing to wait for
		}
		g.ends = append(g.ends, end.Offset)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if n := len(m.goals); n == 0 || m.goals[n-1].call < g.call {
		m.goals = append(m.goals, g)
	}
	m.settle()
	return nil
}

// settle answers the calls whose goals are reached. It needs the lock.
func (m *mirror) settle() {
	for ; len(m.goals) > 0; m.goals = slices.Delete(m.goals, 0, 1) {
		for i, end := range m.goals[0].ends {
			if m.partitions[i].next < end {
				return
			}
		}
		if m.goals[0].holes != m.holes {
			m.askForGoal()
			continue
		}
		m.whole, m.current, m.answered = true, true, m.goals[0].call
		m.announce()
	}
}

func (m *mirror) read(ctx context.Context, client *kgo.Client, readers []mirrorReader) error {
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); errors.Is(err, kerr.OffsetOutOfRange) {
			return fmt.Errorf("%w: %w", errStale, err)
		} else if err != nil {
			return kafkaError("read", err)
		}
		for r := range fetches.RecordsAll() {
			if err := readers[r.Partition].take(r); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
			}
		}
	}
}
