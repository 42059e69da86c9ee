package servers

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// SentinelMaster is the name under which Sentinel knows its master.
const SentinelMaster = "ferry"

// Redis is a Redis server that syncs every write and evicts nothing.
type Redis struct {
	*Process
	URL string
}

// Redis starts Redis. The args follow its command line, and so override it.
func (s Site) Redis(ctx context.Context, args ...string) (*Redis, error) {
	p, err := s.redisProcess(ctx, "redis", args...)
	if err != nil {
		return nil, err
	}
	return &Redis{Process: p, URL: "redis://" + p.Addr + "/0"}, p.Start(ctx)
}

// RedisCluster starts a Redis Cluster of three masters.
func (s Site) RedisCluster(ctx context.Context) ([]*Process, error) {
	var nodes []*Process
	for i := range 3 {
		bus, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		p, err := s.redisProcess(ctx, fmt.Sprint("redis-", i), "--cluster-enabled", "yes", "--cluster-port", port(bus))
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, p)
	}
	if err := startAll(ctx, nodes); err != nil {
		return nil, err
	}
	create := append([]string{"--cluster", "create"}, Addrs(nodes)...)
	if err := run(redisCLI(ctx, nodes[0], append(create, "--cluster-yes")...)); err != nil {
		return nil, err
	}
	for _, p := range nodes {
		if err := poll(ctx, redisSays(p, []string{"cluster", "info"}, "cluster_state:ok")); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// RedisSentinel starts a Redis server and one Sentinel that watches it under
// the name [SentinelMaster]. It returns the Sentinel.
func (s Site) RedisSentinel(ctx context.Context) (*Process, error) {
	master, err := s.Redis(ctx)
	if err != nil {
		return nil, err
	}
	p, err := s.process("sentinel")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(p.dir, "sentinel.conf")
	if err := writeFile(config, "bind "+loopback, "port "+port(p.Addr),
		fmt.Sprintf("sentinel monitor %s %s %s 1", SentinelMaster, loopback, port(master.Addr))); err != nil {
		return nil, err
	}
	p.argv = []string{master.argv[0], config, "--sentinel"}
	p.ready = redisSays(p, []string{"sentinel", "get-master-addr-by-name", SentinelMaster}, port(master.Addr))
	return p, p.Start(ctx)
}

func (s Site) redisProcess(ctx context.Context, name string, args ...string) (*Process, error) {
	server := "redis"
	if release("valkey") != "" {
		server = "valkey"
	}
	redis, err := Program(ctx, server+"-server="+release(server), server+"-server")
	if err != nil {
		return nil, err
	}
	p, err := s.process(name)
	if err != nil {
		return nil, err
	}
	p.argv = append([]string{
		redis, "--bind", loopback, "--port", port(p.Addr), "--dir", p.dir, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction",
	}, args...)
	p.ready = redisSays(p, []string{"ping"}, "PONG", "NOAUTH")
	return p, nil
}

func redisCLI(ctx context.Context, p *Process, args ...string) *exec.Cmd {
	cli := strings.TrimSuffix(p.argv[0], "server") + "cli"
	return exec.CommandContext(ctx, cli, append([]string{"-h", loopback, "-p", port(p.Addr)}, args...)...)
}

// redisSays returns a check that the reply to command holds one of wants.
func redisSays(p *Process, command []string, wants ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		out, _ := redisCLI(ctx, p, command...).CombinedOutput()
		for _, want := range wants {
			if strings.Contains(string(out), want) {
				return nil
			}
		}
		return fmt.Errorf("%s: got %q", command[0], out)
	}
}
