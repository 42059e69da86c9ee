package fold

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// runBare is a read-process-write loop on franz-go's transactional session. It
// decodes, encodes, sends and commits what the flow does: each event's new state
// with Ferry's headers, and in each transaction the changed keys' snapshots and
// the offsets. It cannot recover, so it is a limit and not a rival.
func (j Job) runBare(ctx context.Context) (result Result, _ error) {
	// One transaction stands for a flush of every partition, at the flow's default count.
	perTransaction := int64(10_000 * j.Partitions)
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(j.Brokers...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.ConsumerGroup(j.Input), kgo.ConsumeTopics(j.Input), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.TransactionalID(j.Input), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(1<<20),
	)
	if err != nil {
		return result, err
	}
	defer session.Close()

	var first time.Time
	var failure error // promises run one at a time, and before End returns
	promise := func(_ *kgo.Record, err error) { failure = cmp.Or(failure, err) }
	accounts, changed := map[string]Account{}, map[string]struct{}{}
	for folded := int64(0); folded < j.Events; {
		if err := session.Begin(); err != nil {
			return result, err
		}
		for end := min(folded+perTransaction, j.Events); folded < end; {
			fetches := session.PollRecords(ctx, int(end-folded))
			if err := fetches.Err(); err != nil {
				return result, err
			}
			if first.IsZero() {
				first = time.Now()
			}
			for r := range fetches.RecordsAll() {
				var deposit Deposit
				if err := json.Unmarshal(r.Value, &deposit); err != nil {
					return result, err
				}
				key := string(r.Key)
				account := accounts[key].add(deposit)
				accounts[key], changed[key] = account, struct{}{}
				session.Produce(ctx, &kgo.Record{Topic: j.Output, Key: r.Key, Value: encode(account), Headers: headers()}, promise)
				folded++
			}
		}
		for key := range changed {
			session.Produce(ctx, &kgo.Record{Topic: j.Snapshots, Key: []byte(key), Value: encode(accounts[key])}, promise)
		}
		clear(changed)
		committed, err := session.End(ctx, kgo.TryCommit)
		if err = errors.Join(err, failure); err != nil || !committed {
			return result, cmp.Or(err, errors.New("a transaction was aborted"))
		}
	}
	result.Folding = time.Since(first)
	return result, nil
}

func encode(a Account) []byte {
	b, _ := json.Marshal(a) // integers cannot fail
	return b
}

func headers() []kgo.RecordHeader {
	return []kgo.RecordHeader{
		{Key: ferry.HeaderID, Value: []byte(uuid.NewString())},
		{Key: ferry.HeaderType, Value: []byte("Account")},
		{Key: ferry.HeaderTime, Value: time.Now().UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z")},
		{Key: ferry.HeaderContentType, Value: []byte("application/json")},
	}
}
