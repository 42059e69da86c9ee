package workload

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestEveryEventIs256BytesOfJSON(t *testing.T) {
	for _, seq := range []int{0, 9, 10, 4095, 4096, 1_999_999, 199_999_999} {
		order := New(seq, Keys)
		want, err := json.Marshal(order)
		if err != nil || len(want) != Size {
			t.Fatalf("event %d has %d bytes (error %v)", seq, len(want), err)
		}
		if got := order.appendJSON(nil); !bytes.Equal(got, want) {
			t.Errorf("the ledger expects %s, but encoding/json writes %s", got, want)
		}
	}
}

func TestLedgerJudgesARun(t *testing.T) {
	const keys, sent = 2, 4
	for _, c := range []struct {
		name         string
		seqs         []int
		allowRepeats bool
		want         string
	}{
		{"in order", []int{0, 1, 2, 3}, false, ""},
		{"keys may pass each other", []int{1, 3, 0, 2}, false, ""},
		{"loss", []int{0, 1, 3}, true, "1 lost"},
		{"repeat", []int{0, 1, 2, 0, 3}, false, "1 repeated, 0 out of order"},
		{"allowed repeat", []int{0, 1, 2, 0, 3}, true, ""},
		{"a repeat hides no loss", []int{0, 1, 2, 2}, true, "1 lost"},
		{"disorder", []int{2, 1, 0, 3}, true, "1 out of order"},
		{"an event never sent", []int{0, 1, 2, 3, 4}, true, "1 foreign"},
		{"an event past the limit", []int{0, 1, 2, 3, 99}, true, "1 foreign"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ledger := NewLedger(10, keys)
			for _, seq := range c.seqs {
				order := New(seq, keys)
				ledger.Add([]byte(order.Customer), order.appendJSON(nil))
			}
			err := ledger.Check(sent, c.allowRepeats)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestLedgerRefusesDamagedRecords(t *testing.T) {
	order := New(1, Keys)
	key, value := []byte(order.Customer), order.appendJSON(nil)
	flipped := bytes.Clone(value)
	flipped[Size-10] ^= 1

	ledger := NewLedger(2, Keys)
	for _, record := range [][2][]byte{{key, flipped}, {key, value[:Size-1]}, {key, nil}, {nil, value}, {key, []byte(`{"seq":-1,`)}} {
		if _, first := ledger.Add(record[0], record[1]); first {
			t.Errorf("took %q for an event", record)
		}
	}
	if seq, first := ledger.Add(key, value); seq != 1 || !first || ledger.Tally != (Tally{Distinct: 1, Foreign: 5}) {
		t.Errorf("the sound record gave %d, %v and %+v", seq, first, ledger.Tally)
	}
}
