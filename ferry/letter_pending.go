package ferry

import (
	"errors"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A verdict names the rows of an open batch that are to be set aside. It lives
// in memory only: whoever has the lane next reaches it again.
type verdict struct {
	token   string
	letters []Letter
}

// judge turns refusals, in order of index, into letters. Of a key's refused
// rows only the first is blamed if it holds the key; the store holds the rest.
func judge(token string, rows []Row, refusals []Refusal, skipDead bool) verdict {
	v := verdict{token: token}
	now := storedTime(time.Now())
	holding := map[int64]bool{}
	for _, refusal := range refusals {
		row := rows[refusal.Index]
		if holding[row.Group] {
			continue
		}
		cause := Cause{Kind: kindOf(refusal.Err), Reason: storable(refusal.Err.Error()), At: now}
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

const maxReasonBytes = 1024

// storable makes an error's text fit any store: NUL and bytes that are not
// UTF-8 become \x escapes, and the end of a long text is cut.
func storable(text string) string {
	var b strings.Builder
	for text != "" {
		if b.Len() >= maxReasonBytes {
			return b.String() + "..."
		}
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || (r == utf8.RuneError && size == 1) {
			b.WriteString(strings.Trim(strconv.Quote(text[:1]), `"`))
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}
