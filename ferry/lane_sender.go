package ferry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
)

// storeTimeout bounds a call to the store, so that a dead connection cannot
// stall a lane for good.
const storeTimeout = 30 * time.Second

// A laneSender carries one lane's events to Kafka. It is the relay's half of the
// protocol, and has no goroutines or timers of its own.
type laneSender struct {
	store Store
	pub   Publisher
	cfg   RelayConfig
	lane  LaneInfo
	hooks hookq.Set[Hooks]

	// await blocks until the lane may have events, or stop ends.
	await func(stop context.Context)

	// progress is called whenever the lane is seen to work.
	progress func()

	size    batchSizer
	pending pendingLetters
}

// tenure delivers batches through one producer, until stop ends or anything
// fails. Once stop ends it finishes the batch in hand; ctx cuts that short too.
//
// No error is handled here. After one, nothing is known about the open batch,
// and only the next tenure, by fencing its writer, can find out.
func (s *laneSender) tenure(ctx, stop context.Context) error {
	// Load must come before Open. Opening a producer fences only earlier ones,
	// so a batch that was claimed after that would have an unfenced writer.
	open, err := s.store.Load(stop, s.lane.Lane)
	if err != nil {
		s.size.outage()
		return err
	}
	producer, err := s.pub.Open(stop, s.store.Meta(), s.lane.Lane)
	if err != nil {
		s.size.outage()
		return err
	}
	defer producer.Close()

	token := open.Token
	landed, err := hasLanded(stop, producer, open)
	if err != nil {
		return err
	}
	for {
		limit, last := s.size.next(), stop.Err() != nil
		if last {
			limit = 0
		}
		start := time.Now()
		claim := Claim{Prev: token, Token: randomHex(16), Writer: producer.Writer(), Landed: landed, MaxRows: limit}
		claimed, err := s.claim(ctx, claim)
		if err != nil || last {
			return err
		}
		token, landed = claim.Token, false

		if len(claimed.Rows) > 0 {
			if landed, err = s.deliver(ctx, producer, token, claimed.Rows, start); err != nil {
				return err
			}
		}
		s.progress()
		s.size.worked(start, time.Now())
		if len(claimed.Rows) == 0 && claimed.Held == 0 {
			if s.await(stop); stop.Err() != nil {
				return nil
			}
		}
	}
}

// hasLanded settles, for good, whether an earlier tenure's batch is in Kafka.
// It follows the recorded writer, whatever this relay's own mode and prefix.
func hasLanded(ctx context.Context, producer Producer, open Batch) (bool, error) {
	if len(open.Positions) == 0 || open.Writer == "" {
		return false, nil
	}
	if err := producer.Fence(ctx, open.Writer); err != nil {
		return false, err
	}
	receipt, err := producer.Receipt(ctx, open.Writer)
	return err == nil && receipt == open.Token, err
}

// claim adds the lane's settings and the pending letters to a claim, and sends
// it to the store.
func (s *laneSender) claim(ctx context.Context, claim Claim) (Claimed, error) {
	claim.Lane, claim.MaxBytes = s.lane.Lane, s.cfg.BatchBytes
	claim.Hold = heldCause()
	var letters []Letter
	if s.pending.token == claim.Prev && !claim.Landed {
		letters = s.pending.letters
	}
	for _, l := range letters {
		claim.Bury = append(claim.Bury, Burial{l.Pos, l.Cause})
		if l.Kind.Dead() && s.cfg.DeadLetterTopic != "" && l.Topic != s.cfg.DeadLetterTopic {
			claim.Add = append(claim.Add, deadLetterCopy(l, s.cfg.DeadLetterTopic))
		}
	}

	start := time.Now()
	claimed, err := s.store.Claim(ctx, claim)
	if err != nil {
		// One failure may be a lost connection, and a conflict is another relay.
		if !errors.Is(err, ErrConflict) && claim.MaxRows > 1 {
			if s.size.failedClaims++; s.size.failedClaims > 1 {
				s.shrink(claim.MaxRows, start, err)
			}
		}
		return Claimed{}, err
	}
	s.pending = pendingLetters{}
	s.size.claimed(len(claimed.Rows) + claimed.Held)
	s.report(letters)
	return claimed, nil
}

// deliver sends a batch and reports that it landed. If part of the batch is
// certain to fail, it sends nothing and leaves pending letters instead.
func (s *laneSender) deliver(ctx context.Context, producer Producer, token string, rows []Row, claimedAt time.Time) (landed bool, err error) {
	msgs, refusals, err := decodeRows(rows)
	if err != nil {
		return false, err
	}
	info := BatchInfo{s.lane, msgs, claimedAt, time.Now()}
	bytes := info.size()
	hookq.CallSized(s.hooks, onClaimed, info, bytes)
	if len(refusals) == 0 {
		if refusals, err = producer.Screen(ctx, msgs); err != nil {
			return false, err
		}
	}
	if len(refusals) > 0 {
		s.pending = blame(token, rows, refusals, s.cfg.SkipDead)
		s.size.screened(len(rows) - len(s.pending.letters))
		return false, nil
	}

	start := time.Now()
	if err := producer.Send(ctx, msgs, token); err != nil {
		if errors.Is(err, ErrPoison) {
			s.size.poisoned(len(rows))
			if len(rows) == 1 {
				s.pending = blame(token, rows, []Refusal{{Err: err}}, s.cfg.SkipDead)
			}
		} else if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrBackpressure)) {
			s.shrink(len(rows), start, err)
		}
		return false, err
	}
	s.size.sent(len(rows))
	hookq.CallSized(s.hooks, onPublished, BatchInfo{s.lane, msgs, start, time.Now()}, bytes)
	return true, nil
}

// shrink makes the next batches smaller than one whose step began at start and failed.
func (s *laneSender) shrink(rows int, start time.Time, cause error) {
	s.size.shrink(failedStep{rows, start, time.Now()})
	s.cfg.Logger.Warn("trying smaller batches", "lane", s.lane.Lane, "events", s.size.next(), "error", cause)
}

// decodeRows refuses damaged rows. One from a later release is an error
// instead: that release can deliver it.
func decodeRows(rows []Row) (msgs []Message, damaged []Refusal, err error) {
	msgs = make([]Message, len(rows))
	for i, row := range rows {
		if msgs[i], err = row.Message(); errors.Is(err, ErrNewerFormat) {
			return nil, nil, err
		} else if err != nil {
			damaged = append(damaged, Refusal{i, fmt.Errorf("%w: %w", ErrPoison, err)})
		}
	}
	return msgs, damaged, nil
}

func (s *laneSender) report(letters []Letter) {
	for _, l := range letters {
		if l.Kind.Dead() {
			s.cfg.Logger.Error("event became a dead letter", "lane", l.Lane, "id", l.ID, "topic", l.Topic, "key", shortKey(l.Key), "reason", l.Reason)
			hookq.CallSized(s.hooks, onDead, l, l.Size())
		}
	}
}
