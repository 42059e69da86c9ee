package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// deliver is send, repeated once after a failure that a new producer gets past.
// It never repeats what may have landed.
func (s *Sender) deliver(ctx context.Context, msgs []ferry.Message, results []Result) error {
	switch err := s.send(ctx, msgs, results); {
	case err == nil:
		s.resendToRecreated(ctx, msgs, results)
		return nil
	case errors.Is(err, ferry.ErrUnknownOutcome):
		return err
	case errors.Is(err, kerr.UnknownTopicID), errors.Is(err, ferry.ErrFenced) && s.base.cfg.AutoRecoverFromFence:
		clear(results)
		return s.send(ctx, msgs, results)
	default:
		return err
	}
}

// resendToRecreated sends once more the messages that were addressed to the id
// of a deleted topic, whose name another may have by now.
func (s *Sender) resendToRecreated(ctx context.Context, msgs []ferry.Message, results []Result) {
	var again []ferry.Message
	var places []int
	for i, r := range results {
		if errors.Is(r.Err, kerr.UnknownTopicID) {
			again, places = append(again, msgs[i]), append(places, i)
		}
	}
	if len(again) == 0 {
		return
	}
	second := make([]Result, len(again))
	if s.send(ctx, again, second) == nil { // or else the first failures stand
		for i, place := range places {
			results[place] = second[i]
		}
	}
}

// sendLetter sends a consumer's dead-letter copy. It shortens one that the topic
// refuses, since its partition would otherwise wait for ever.
func (s *Sender) sendLetter(ctx context.Context, letter ferry.Message) error {
	_, err := s.SendBatch(ctx, letter)
	if !errors.Is(err, ferry.ErrPoison) {
		return err
	}
	topic, err := s.base.topics.refresh(ctx, letter.Topic)
	if err != nil {
		return err
	}
	_, err = s.SendBatch(ctx, member.FitDeadLetter(letter, topic.Limit, topic.Compacted))
	if errors.Is(err, kerr.MessageTooLarge) { // the cluster does not tell the limit, and it is below Kafka's default
		_, err = s.SendBatch(ctx, member.FitDeadLetter(letter, min(topic.Limit, member.ShortestLetter), topic.Compacted))
	}
	return err
}
