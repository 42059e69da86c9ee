package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	driver "github.com/redis/go-redis/v9"
)

// info is what INFO says. It is empty if the user may not ask.
type info map[string]string

// infoScript reaches the master that has its key. It has no flags, so that a
// server too old for them can still tell its version.
var infoScript = driver.NewScript(`
local text = redis.pcall('INFO')
return type(text) == 'string' and text or ''`)

func readInfo(ctx context.Context, db driver.Scripter, key string) (info, error) {
	text, err := infoScript.Run(ctx, db, []string{key}).Text()
	facts := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			facts[name] = value
		}
	}
	return facts, err
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64) // what is not reported counts as zero
	return n
}

func (i info) evicts() bool {
	return i["maxmemory_policy"] != "" && i["maxmemory_policy"] != "noeviction"
}

// checkServer refuses a server that is known to be unfit to keep key.
func checkServer(ctx context.Context, db driver.Scripter, key string) error {
	facts, err := readInfo(ctx, db, key)
	if err != nil {
		return err
	}
	major, _, _ := strings.Cut(facts["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return errors.New("the server is too old: Redis 7.0 or later is needed")
	}
	if facts.evicts() {
		return fmt.Errorf("the server's maxmemory-policy is %q, which deletes keys when memory is full; set it to noeviction", facts["maxmemory_policy"])
	}
	return nil
}
