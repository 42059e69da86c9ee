package redis_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func TestBriefLettersKeepShortKeysAndTheirSize(t *testing.T) {
	store, _ := newOutbox(t, single(t))
	rows := storetest.Rows("nil", "empty", "short", "longest", "too long")
	for i, key := range [][]byte{nil, {}, []byte("k"), make([]byte, 256), make([]byte, 257)} {
		rows[i].Key, rows[i].Value = key, make([]byte, i*100)
	}
	for _, row := range storetest.Claim(t, store, ferry.Claim{Add: rows, MaxRows: 10}).Rows {
		storetest.Bury(t, store, row)
	}
	letters, err := store.Letters(t.Context(), ferry.LetterQuery{Limit: 10, Brief: true})
	testkit.Must(t, err)
	for i, row := range rows {
		got, want := letters[i], row.Key
		if len(want) > 256 {
			want = nil
		}
		if got.ID != row.ID || got.Size() != row.Size() || got.Value != nil || !bytes.Equal(got.Key, want) || (got.Key == nil) != (want == nil) {
			t.Errorf("%s: the letter has %d bytes, of which %d are its key; want %d and %d", row.ID, got.Size(), len(got.Key), row.Size(), len(want))
		}
	}
}

func TestClaimHoldsAndReadsOnlyOneStep(t *testing.T) {
	_, db, store := private(t, append([]string{"--appendonly", "no"}, logEverything...)...)
	storetest.Add(t, store, "dead")
	storetest.Bury(t, store, storetest.WantNext(t, store, "dead")[0])
	// Small rows come first, so that nothing warns of the large ones.
	const small, large = 50, 30
	rows := storetest.Rows(make([]string, small+large+1)...)
	for i := small; i < small+large; i++ {
		rows[i].Value = make([]byte, 1<<20)
	}
	rows[0].Group, rows[small+large].Group = 3, 3
	testkit.Must(t, store.NoTx().Append(t.Context(), rows))

	var claimed ferry.Claimed
	read := 0
	for _, args := range commandsOf(t, db, func() { claimed = storetest.Claim(t, store, ferry.Claim{MaxRows: 1000}) }) {
		if args[0] == "LRANGE" {
			last, _ := strconv.Atoi(args[3])
			read = max(read, last+1)
		}
	}
	if claimed.Held != small-1+8 || len(claimed.Rows) != 1 || read <= small || read > small+9 {
		t.Errorf("the claim held %d rows, took %d and read %d; want %d, 1 and at most %d", claimed.Held, len(claimed.Rows), read, small-1+8, small+9)
	}
}

func TestRedriveTakesLinearWork(t *testing.T) { wantLinearRedrive(t, 10_000) }

func TestLongRedriveTakesLinearWork(t *testing.T) {
	testkit.Long(t)
	wantLinearRedrive(t, 100_000)
}

// wantLinearRedrive counts the server's commands for redriving and delivering n
// held events of one key, and for a tenth of them.
func wantLinearRedrive(t *testing.T, n int) {
	ctx := t.Context()
	_, db, _ := private(t, "--appendonly", "no")
	work := func(n int) int {
		store := create(t, db, testkit.Name(t), redis.Config{Lanes: 1})
		storetest.Add(t, store, slices.Repeat([]string{"e"}, n)...)
		storetest.Bury(t, store, storetest.Claim(t, store, ferry.Claim{MaxRows: 1}).Rows[0])
		for storetest.Claim(t, store, ferry.Claim{MaxRows: 1000}).Held > 0 {
		}
		testkit.Must(t, db.ConfigResetStat(ctx).Err())
		_, err := ferry.Redrive(ctx, store, ferry.Selection{All: true})
		testkit.Must(t, err)
		for range n / 1000 {
			storetest.WantNext(t, store, slices.Repeat([]string{"e"}, 1000)...)
		}
		storetest.WantNext(t, store)
		stats := db.InfoMap(ctx, "stats", "commandstats").Val()
		t.Logf("%d events: EVALSHA has %s", n, stats["Commandstats"]["cmdstat_evalsha"])
		commands, err := strconv.Atoi(strings.TrimSpace(stats["Stats"]["total_commands_processed"]))
		testkit.Must(t, err)
		return commands
	}
	if few, many := work(n/10), work(n); few < n/10 || many > 11*few {
		t.Errorf("%d events took %d commands, and a tenth of them %d", n, many, few)
	}
}
