package ferry

import (
	"errors"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/deadletter"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// pendingLetters are the rows of an open batch that the next claim sets aside.
// They are in memory only: after a crash, the same rows are refused again.
type pendingLetters struct {
	token   string
	letters []Letter
}

// blame turns refusals, in order of index, into letters. Of a key's refused
// rows only the first is blamed if it holds the key; the store holds the rest.
func blame(token string, rows []Row, refusals []Refusal, skipDead bool) pendingLetters {
	v := pendingLetters{token: token}
	now := storedTime(time.Now())
	holding := map[int64]bool{}
	for _, refusal := range refusals {
		row := rows[refusal.Index]
		if holding[row.Group] {
			continue
		}
		cause := Cause{Kind: kindOf(refusal.Err), Reason: deadletter.Reason(refusal.Err.Error()), At: now}
		cause.Holds = row.Group != 0 && (!skipDead || !cause.Kind.Dead())
		holding[row.Group] = cause.Holds
		v.letters = append(v.letters, Letter{row, cause})
	}
	return v
}

func kindOf(refusal error) LetterKind {
	switch {
	case errors.Is(refusal, ErrTopicUnavailable):
		return KindWaiting
	case errors.Is(refusal, ErrTooLarge):
		return KindTooLarge
	}
	return KindInvalid
}

func heldCause() Cause {
	return Cause{Kind: KindHeld, Reason: "an earlier event of its key was set aside", At: storedTime(time.Now()), Holds: true}
}

// deadLetterCopy makes the event that announces a dead letter on topic. It has
// an id of its own, and stays in the letter's lane, which is its key's.
func deadLetterCopy(l Letter, topic string) Row {
	headers, _ := decodeHeaders(l.Headers) // damaged headers are left out
	m := deadletter.Copy(
		event.Message[Header]{ID: l.ID, Type: l.Type, Topic: l.Topic, Key: l.Key, Value: l.Value, Headers: headers, Time: l.At},
		topic, deadletter.Cause{Kind: string(l.Kind), Reason: l.Reason, At: l.At, Oversized: l.Kind == KindTooLarge})
	m.ID = event.NewID(l.At)
	row := Row{Lane: l.Lane}
	row.set(Message(m))
	return row
}
