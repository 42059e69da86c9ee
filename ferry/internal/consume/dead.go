package consume

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/deadheader"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// These join the headers of package deadheader on a consumer's dead letter.
const (
	headerGroup     = "ferry-dead-group"
	headerPartition = "ferry-dead-partition"
	headerOffset    = "ferry-dead-offset"
)

const maxReason = 1 << 10

// DeadLetter returns the copy, for topic, of a record that group gave up on.
// It keeps the event's id, so that an inbox knows it if it is replayed.
func DeadLetter(topic, group string, r *kgo.Record, cause error) ferry.Message {
	kind := "failed"
	if errors.Is(cause, ferry.ErrUndecodable) {
		kind = "undecodable"
	}
	reason := cause.Error()
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "?")

	m := kafkax.Message(r)
	m.Topic = topic
	for header := range slices.Chunk([]string{
		deadheader.Topic, r.Topic,
		headerPartition, strconv.Itoa(int(r.Partition)),
		headerOffset, strconv.FormatInt(r.Offset, 10),
		headerGroup, group,
		deadheader.ID, m.ID,
		deadheader.Kind, kind,
		deadheader.Reason, reason,
		deadheader.Time, time.Now().UTC().Format(time.RFC3339Nano),
	}, 2) {
		m.Headers = append(m.Headers, ferry.Header{Key: header[0], Value: []byte(header[1])})
	}
	return m
}
