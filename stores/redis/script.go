package redis

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
)

//go:embed lua
var sources embed.FS

// The flags of a script. Reads are scripts too, so that a client which prefers
// replicas still sends them to the master.
const (
	flagNoWrites = "no-writes"

	// A server that is out of memory refuses a writing script without this flag.
	// These scripts must still run then, because they empty the outbox.
	flagAllowOOM = "allow-oom"
)

var (
	claimScript   = scriptFromFiles(flagAllowOOM, "lane", "rights", "claim")
	resolveScript = scriptFromFiles(flagAllowOOM, "lane", "rights", "resolve")
	loadScript    = scriptFromFiles(flagNoWrites, "lane", "load")
	lettersScript = scriptFromFiles(flagNoWrites, "lane", "letters")
	statsScript   = scriptFromFiles(flagNoWrites, "lane", "stats")
	readyScript   = scriptFromFiles(flagNoWrites, "ready")
	leaseScript   = scriptFromFiles(flagAllowOOM, "clock", "lease")
	purgeScript   = scriptFromFiles(flagAllowOOM, "purge")
	clockScript   = newScript(flagNoWrites, `return redis.call('TIME')`)
)

// scriptFromFiles joins files of the lua directory into one script.
func scriptFromFiles(flags string, files ...string) *driver.Script {
	var text []byte
	for _, file := range files {
		source, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		text = append(text, source...)
	}
	return newScript(flags, string(text))
}

func newScript(flags, source string) *driver.Script {
	return driver.NewScript("#!lua flags=" + flags + "\n" + source)
}

// runOnLane runs a script that starts with lua/lane.lua.
func (s *Store) runOnLane(ctx context.Context, script *driver.Script, lane int, args ...any) (*reply, error) {
	if err := storekit.CheckLane(s.meta, lane); err != nil {
		return nil, err
	}
	return runScript(ctx, s.db, script, s.lanes[lane], args...)
}

// runScript runs a script that returns a flat list.
func runScript(ctx context.Context, db driver.Scripter, script *driver.Script, keys []string, args ...any) (*reply, error) {
	values, err := script.Run(ctx, db, keys, args...).Slice()
	return &reply{values: values}, err
}

// A reply hands out a script's results in order, and keeps the first error.
type reply struct {
	values []any
	err    error
}

func (r *reply) more() bool { return len(r.values) > 0 && r.err == nil }

// text returns the next result. Lua's false is the empty string.
func (r *reply) text() string {
	if len(r.values) == 0 {
		r.fail(errors.New("a script's reply is too short"))
		return ""
	}
	next := r.values[0]
	r.values = r.values[1:]
	if n, ok := next.(int64); ok {
		return strconv.FormatInt(n, 10)
	}
	text, _ := next.(string)
	return text
}

// number returns the next result. Lua's false is zero.
func (r *reply) number() int64 {
	text := r.text()
	if text == "" {
		return 0
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		r.fail(fmt.Errorf("%.60q is stored in place of a number", text))
	}
	return n
}

func (r *reply) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}
