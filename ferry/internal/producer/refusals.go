package producer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// listenAfter keeps the cost of debug logging away from sends that go well.
const listenAfter = 250 * time.Millisecond

// A refusalLog learns why a send is slow. franz-go retries a partition's errors
// without end, and tells of them nowhere but in its log.
type refusalLog struct {
	user      kgo.Logger // may be nil
	listening atomic.Bool

	mu    sync.Mutex
	heard []kafkax.Sickness // the latest of each partition

	pause       time.Duration
	pausedUntil time.Time
}

// listen lasts until stop is called.
func (l *refusalLog) listen() (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = nil
	timer := time.AfterFunc(listenAfter, func() { l.listening.Store(true) })
	return func() {
		timer.Stop()
		l.listening.Store(false)
	}
}

func (l *refusalLog) Level() kgo.LogLevel {
	switch {
	case l.listening.Load():
		return kgo.LogLevelDebug
	case l.user != nil:
		return l.user.Level()
	}
	return kgo.LogLevelNone
}

// The summary of a response reads: a[0{7=>9}, 1{retrying@-1,2(CODE: text)}], b[...
var (
	summaryOfTopic = regexp.MustCompile(`([\w.-]+)\[(.*?\})\]`)
	summaryOfRetry = regexp.MustCompile(`(\d+)\{retrying@[-\d,]+\((\w+):`)
)

// sickCodes blame the partition itself. Others come of an election, or of the
// transaction's coordinator.
var sickCodes = []*kerr.Error{kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.KafkaStorageError}

func (l *refusalLog) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	if l.user != nil && l.user.Level() >= level {
		l.user.Log(level, msg, keyvals...)
	}
	switch {
	case msg == "produced":
		l.addSummary(value[string](keyvals, "to"))
	case strings.HasPrefix(msg, "produce partition load error") && errors.Is(value[error](keyvals, "err"), kerr.LeaderNotAvailable):
		l.add(value[string](keyvals, "topic"), value[int32](keyvals, "partition"), kerr.LeaderNotAvailable)
	}
}

func value[T any](keyvals []any, key string) (v T) {
	for i := 0; i+1 < len(keyvals); i += 2 {
		if keyvals[i] == key {
			v, _ = keyvals[i+1].(T)
		}
	}
	return v
}

func (l *refusalLog) addSummary(summary string) {
	for _, topic := range summaryOfTopic.FindAllStringSubmatch(summary, -1) {
		for _, retry := range summaryOfRetry.FindAllStringSubmatch(topic[2], -1) {
			partition, err := strconv.ParseInt(retry[1], 10, 32)
			if i := slices.IndexFunc(sickCodes, func(code *kerr.Error) bool { return code.Message == retry[2] }); err == nil && i >= 0 {
				l.add(topic[1], int32(partition), sickCodes[i])
			}
		}
	}
}

func (l *refusalLog) add(topic string, partition int32, code *kerr.Error) {
	s := kafkax.Sickness{Topic: topic, Partition: partition, Code: code, Since: time.Now(), Seen: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.heard, s.SamePartition); i >= 0 {
		l.heard[i].Code, l.heard[i].Seen = s.Code, s.Seen
	} else {
		l.heard = append(l.heard, s)
	}
}

// Refusals returns the partitions that have refused records of the latest send.
// It may be called during the send.
func (p *Producer) Refusals() []kafkax.Sickness {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	return slices.Clone(p.log.heard)
}

// OnBrokerThrottle implements [kgo.HookBrokerThrottle].
func (l *refusalLog) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, _ bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(pause); until.After(l.pausedUntil) {
		l.pause, l.pausedUntil = pause, until
	}
}

// Throttle returns the length of the pause that a quota imposes now, or zero.
func (p *Producer) Throttle() time.Duration {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	if time.Now().After(p.log.pausedUntil) {
		return 0
	}
	return p.log.pause
}

// explain adds to a send's timeout the sick partition or the quota behind it.
// It adds only text: a code says nothing of what became of the other records.
func (p *Producer) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil {
		return err
	}
	if sick := p.Refusals(); len(sick) > 0 {
		last := slices.MaxFunc(sick, func(a, b kafkax.Sickness) int { return a.Seen.Compare(b.Seen) })
		return fmt.Errorf("%w; topic %q: %s", err, last.Topic, last.Error())
	}
	if pause := p.Throttle(); pause > 0 {
		return fmt.Errorf("%w; a quota has paused this producer for %v", err, pause)
	}
	return err
}
