package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	driver "github.com/redis/go-redis/v9"
)

// serverInfo is what INFO says. It is empty if the user may not run INFO.
type serverInfo map[string]string

// infoScript runs INFO in a script, so that on Cluster it goes to the master of
// the script's key. It has no flags, so that a server too old for them can still
// tell its version.
var infoScript = driver.NewScript(`
local text = redis.pcall('INFO')
return type(text) == 'string' and text or ''`)

func readInfo(ctx context.Context, db driver.Scripter, key string) (serverInfo, error) {
	text, err := infoScript.Run(ctx, db, []string{key}).Text()
	server := serverInfo{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			server[name] = value
		}
	}
	return server, err
}

func (i serverInfo) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64) // what is not reported counts as zero
	return n
}

// evicts reports whether the server may evict Ferry's keys. The volatile policies
// take only keys that expire, and Ferry sets no expiry.
func (i serverInfo) evicts() bool {
	policy := i["maxmemory_policy"]
	return policy != "" && policy != "noeviction" && !strings.HasPrefix(policy, "volatile-")
}

// checkServer refuses the server that holds key if it is too old or may evict
// Ferry's keys. It accepts one that does not answer INFO.
func checkServer(ctx context.Context, db driver.Scripter, key string) error {
	server, err := readInfo(ctx, db, key)
	if err != nil {
		return err
	}
	major, _, _ := strings.Cut(server["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return errors.New("the server is too old: Redis 7.0 or later is needed")
	}
	if server.evicts() {
		return fmt.Errorf("the server's maxmemory-policy is %q, which deletes keys when memory is full; set it to noeviction or a volatile policy", server["maxmemory_policy"])
	}
	return nil
}
