package kafkax

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestReaderChoosesTheIDAndType(t *testing.T) {
	const ferrys, place, exact = "ferry-id=f ferry-type=F ", "t/2/7", "t/2/7@AQAAAAAAAAAAAAAAAAAAAA"
	foreign, topicID := Reader{IDHeader: "ce_id", TypeHeader: "ce_type"}, [16]byte{1}
	for name, c := range map[string]struct {
		reader            Reader
		headers, id, kind string
	}{
		"Ferry's own":             {Reader{}, ferrys + "ce_id=c =x", "f", "F"},
		"none":                    {Reader{TopicID: topicID}, "", place, ""},
		"others":                  {foreign, "ce_id=c ce_type=C " + ferrys, "c", "C"},
		"others that are missing": {foreign, ferrys, "f", "F"},
		"others that are empty":   {foreign, "ce_id= ce_type=", place, ""},
		"the last of two":         {foreign, "ce_id=c ce_id=d", "d", ""},
		"a binary id":             {foreign, "ce_id=\xff\x01", "ff01", ""},
		"an id with NUL":          {foreign, "ce_id=a\x00", "6100", ""},
		"by place":                {Reader{IDHeader: ferry.IDFromPlace, TopicID: topicID}, ferrys, exact, "F"},
		"by place, on old Kafka":  {Reader{IDHeader: ferry.IDFromPlace}, ferrys, place, "F"},
		"a remade topic":          {Reader{TopicID: topicID, Remade: true}, "", exact, ""},
		"its events with ids":     {Reader{TopicID: topicID, Remade: true}, ferrys, "f", "F"},
	} {
		r := &kgo.Record{Topic: "t", Partition: 2, Offset: 7}
		for header := range strings.FieldsSeq(c.headers) {
			key, value, _ := strings.Cut(header, "=")
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		if m := c.reader.Message(r); m.ID != c.id || m.Type != c.kind {
			t.Errorf("%s: got id %q and type %q, want %q and %q", name, m.ID, m.Type, c.id, c.kind)
		}
	}
}
