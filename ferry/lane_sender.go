package ferry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// storeTimeout bounds a call to the store, so that a dead connection cannot
// stall a lane for good.
const storeTimeout = 30 * time.Second

// A courier carries one lane's events to Kafka. It is the whole protocol, and
// has no goroutines or timers of its own.
type courier struct {
	store Store
	pub   Publisher
	cfg   RelayConfig
	lane  LaneInfo
	hooks observers

	// await blocks until the lane may have events, or stop ends.
	await func(stop context.Context)

	// progress is called whenever the lane is seen to work.
	progress func()

	size    batchSizer
	verdict verdict
}

// tenure delivers batches through one producer, until stop ends or anything
// fails. Once stop ends it finishes the batch in hand; ctx cuts that short too.
//
// No error is handled here. After one, nothing is known about the open batch,
// and only the next tenure, by fencing its writer, can find out.
func (c *courier) tenure(ctx, stop context.Context) error {
	// Load comes first: the producer fences only those who came before it, so
	// it must be younger than the batch that it is to judge.
	open, err := c.load(stop)
	if err != nil {
		return err
	}
	producer, err := c.pub.Open(stop, c.store.Meta(), c.lane.Lane)
	if err != nil {
		return err
	}
	defer producer.Close()

	token := open.Token
	landed, err := hasLanded(stop, producer, open)
	if err != nil {
		return err
	}
	for {
		limit, last := c.size.next(), stop.Err() != nil
		if last {
			limit = 0
		}
		start := time.Now()
		claim := Claim{Prev: token, Token: randomHex(16), Writer: producer.Writer(), Landed: landed, MaxRows: limit}
		claimed, err := c.claim(ctx, claim)
		if err != nil || last {
			return err
		}
		token, landed = claim.Token, false

		if len(claimed.Rows) > 0 {
			if landed, err = c.deliver(ctx, producer, token, claimed.Rows, start); err != nil {
				return err
			}
		}
		c.progress()
		if len(claimed.Rows) == 0 && claimed.Held == 0 {
			if c.await(stop); stop.Err() != nil {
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

func (c *courier) load(ctx context.Context) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return c.store.Load(ctx, c.lane.Lane)
}

// claim completes the claim with what every claim has, and with the verdict
// on the batch that it settles, and makes it.
func (c *courier) claim(ctx context.Context, claim Claim) (Claimed, error) {
	claim.Lane, claim.MaxBytes = c.lane.Lane, c.cfg.BatchBytes
	claim.Hold = heldCause()
	var letters []Letter
	if c.verdict.token == claim.Prev && !claim.Landed {
		letters = c.verdict.letters
	}
	for _, l := range letters {
		claim.Bury = append(claim.Bury, Burial{l.Pos, l.Cause})
		if l.Kind.Dead() && c.cfg.DeadLetterTopic != "" && l.Topic != c.cfg.DeadLetterTopic {
			claim.Add = append(claim.Add, deadLetterCopy(l, c.cfg.DeadLetterTopic))
		}
	}

	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	claimed, err := c.store.Claim(ctx, claim)
	if err != nil {
		return Claimed{}, err
	}
	c.verdict = verdict{}
	c.size.claimed(len(claimed.Rows) + claimed.Held)
	c.report(letters)
	return claimed, nil
}

// deliver sends a batch and reports that it landed. If part of the batch is
// certain to fail, it sends nothing and leaves a verdict for the next claim.
func (c *courier) deliver(ctx context.Context, producer Producer, token string, rows []Row, claimedAt time.Time) (landed bool, err error) {
	msgs, refusals, err := decodeRows(rows)
	if err != nil {
		return false, err
	}
	c.hooks.claimed(BatchInfo{c.lane, msgs, claimedAt, time.Now()})
	if len(refusals) == 0 {
		if refusals, err = producer.Screen(ctx, msgs); err != nil {
			return false, err
		}
	}
	if len(refusals) > 0 {
		c.verdict = judge(token, rows, refusals, c.cfg.SkipDead)
		c.size.screened(len(rows) - len(c.verdict.letters))
		return false, nil
	}

	start := time.Now()
	if err := producer.Send(ctx, msgs, token); err != nil {
		if errors.Is(err, ErrPoison) {
			c.size.poisoned(len(rows))
			if len(rows) == 1 {
				c.verdict = judge(token, rows, []Refusal{{Err: err}}, c.cfg.SkipDead)
			}
		}
		return false, err
	}
	c.size.sent(len(rows))
	c.hooks.published(BatchInfo{c.lane, msgs, start, time.Now()})
	return true, nil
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

func (c *courier) report(letters []Letter) {
	for _, l := range letters {
		if l.Kind.Dead() {
			c.cfg.Logger.Error("event became a dead letter", "lane", l.Lane, "id", l.ID, "topic", l.Topic, "reason", l.Reason)
			c.hooks.dead(l)
		}
	}
}
