package diskcache_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// childVar holds the topic, the group and the directory of a process that is to be killed.
const childVar = "FERRY_TEST_CACHED_FLOW"

// A count is large, so that the store writes its buffers out every few flushes.
type count struct {
	N       int
	Padding string
}

// countEvents fails unless each event is the number of its key's earlier ones.
func countEvents(ctx context.Context, brokers []string, topic, group, dir string, hooks flow.Hooks) error {
	padding := strings.Repeat("x", 4000)
	f, err := flow.New(kafka.Cluster{Brokers: brokers}, group, topic, flow.Fold[count, int]{
		Events: codec.JSON[int](), State: codec.JSON[count](),
		OnEvent: func(_ context.Context, entry *flow.Entry[count], e ferry.Event[int]) error {
			if state, _ := entry.State(); state.N != e.Value {
				return fmt.Errorf("event %d met the state %d", e.Value, state.N)
			}
			entry.Set(count{e.Value + 1, padding})
			return nil
		},
	}, flow.Config{
		Cache: diskcache.Cache{Dir: dir, Keys: 10, Memory: 8 << 20}, FlushCount: 40, FlushInterval: 50 * time.Millisecond,
		GroupOptions: []kgo.GroupOpt{kgo.InstanceID("only")}, Hooks: []flow.Hooks{hooks},
	})
	if err != nil {
		return err
	}
	return f.Run(ctx)
}

func TestStateIsExactUnderKills(t *testing.T) {
	brokers := testkit.Brokers(t)
	if args := strings.SplitN(os.Getenv(childVar), " ", 3); len(args) == 3 {
		go func() { // ends with its parent
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		t.Fatal(countEvents(t.Context(), brokers, args[0], args[1], args[2], flow.Hooks{
			OnRecovered: func(info flow.RecoveryInfo) { fmt.Println("warm:", info.Warm) },
			OnFlushed:   func(flow.FlushInfo) { fmt.Println("flushed") },
		}))
	}

	const keys, kills = 97, 4
	topic, group, dir := testkit.Topic(t, brokers, 1), testkit.Name(t), t.TempDir()
	admin := testkit.Admin(t, brokers)
	t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), group+"-snapshots") })
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic))
	testkit.Must(t, err)
	defer producer.Close()
	sent := 0
	send := func(n int) {
		var records []*kgo.Record
		for ; len(records) < n; sent++ {
			records = append(records, kgo.KeyStringRecord(fmt.Sprint(sent%keys), fmt.Sprint(sent/keys)))
		}
		testkit.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}

	tables := func() string {
		names, _ := filepath.Glob(filepath.Join(dir, "*", "*.sst"))
		return fmt.Sprint(names)
	}

	// A kill may come before any table is whole, so they go on until a restart has been warm.
	for kill, warm := 0, false; kill < kills || !warm; kill++ {
		if kill == 5*kills {
			t.Fatal("no restart used the cache")
		}
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		child.Env, child.Stderr = append(os.Environ(), childVar+"="+topic+" "+group+" "+dir), t.Output()
		_, err := child.StdinPipe()
		testkit.Must(t, err)
		out, err := child.StdoutPipe()
		testkit.Must(t, err)
		send(100)
		testkit.Must(t, child.Start())

		// Input stays ahead of the child. Every other kill comes as the store writes its second table.
		lines, said := bufio.NewScanner(out), ""
		for flushes, changes, last := 0, 0, tables(); flushes < 3 || (kill%2 == 0 && changes < 2); {
			if !lines.Scan() {
				t.Fatalf("the child ended by itself with %v:\n%s", child.Wait(), said)
			}
			switch said += lines.Text() + "\n"; lines.Text() {
			case "warm: true":
				warm = true
			case "flushed":
				flushes++
				send(40)
				if now := tables(); now != last {
					changes, last = changes+1, now
				}
			}
		}
		testkit.Must(t, child.Process.Kill())
		_ = child.Wait()
	}

	send(keys) // every key is tried once more
	last := testkit.Go(t, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return countEvents(ctx, brokers, topic, group, dir, flow.Hooks{OnFlushed: func(info flow.FlushInfo) {
			if info.Offset == int64(sent) {
				cancel()
			}
		}})
	})
	testkit.Must(t, last.Wait())
}
