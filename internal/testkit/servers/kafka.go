package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaConfig describes a Kafka cluster. The zero value is one node on
// transaction protocol 2.
type KafkaConfig struct {
	// Protocol is the transaction protocol, 1 or 2. Zero means 2. Releases before
	// 4.0 have only protocol 1, and ignore this.
	Protocol int
	// Version is a release of Kafka from 3.3 on. Empty means the usual one.
	Version string
	// Nodes is the number of brokers, each also a controller. Zero means 1.
	// From three up, topics have three replicas and need two in sync.
	Nodes int
	// Properties are "name=value" broker settings that override the defaults.
	Properties []string
	// LongLived suits a broker that is never killed: it is not fenced when a busy
	// machine delays its heartbeats.
	LongLived bool
	// Fast gives the JVM a 2 GB heap and its optimising compiler, at the cost of
	// a slower start.
	Fast bool

	// listeners are further ones, as NAME://address, for a single node.
	listeners []string
}

// Kafka is an Apache Kafka cluster that does not create topics automatically.
type Kafka struct {
	Nodes []*Process
}

// Brokers returns the address on which each node listens for clients.
func (k *Kafka) Brokers() []string { return Addrs(k.Nodes) }

// Kafka starts a cluster in KRaft mode.
func (s Site) Kafka(ctx context.Context, cfg KafkaConfig) (*Kafka, error) {
	cfg.Nodes, cfg.Protocol = cmp.Or(cfg.Nodes, 1), cmp.Or(cfg.Protocol, 2)
	cfg.Version = cmp.Or(cfg.Version, release("kafka"))
	jvm, err := kafkaJVM(ctx, cfg.Version)
	if err != nil {
		return nil, err
	}
	tuning := quickJVM
	if cfg.Fast {
		tuning = []string{"-Xmx2g", "-XX:+UseG1GC"}
	}

	k := new(Kafka)
	controllers := make([]string, cfg.Nodes)
	for i := range controllers {
		p, err := s.process(fmt.Sprint("kafka-", i))
		if err != nil {
			return nil, err
		}
		if controllers[i], err = FreeAddr(); err != nil {
			return nil, err
		}
		p.argv = slices.Concat(jvm, tuning, []string{"kafka.Kafka", "server.properties"})
		p.ready = func(ctx context.Context) error { return brokerServes(ctx, p.Addr, int32(i)) }
		k.Nodes = append(k.Nodes, p)
	}

	id := make([]byte, 16)
	_, _ = rand.Read(id[1:]) // a zero first byte keeps the id from starting with "-"
	format := slices.Concat(jvm[1:], quickJVM, []string{
		"kafka.tools.StorageTool", "format", "--config", "server.properties",
		"--cluster-id", base64.RawURLEncoding.EncodeToString(id),
	})
	if !strings.HasPrefix(cfg.Version, "3.") {
		format = append(format, "--feature", fmt.Sprint("transaction.version=", cfg.Protocol))
	}
	var wg sync.WaitGroup
	errs := make([]error, cfg.Nodes)
	for i, p := range k.Nodes {
		wg.Go(func() {
			properties := cfg.properties(i, p.Addr, controllers)
			if errs[i] = writeFile(filepath.Join(p.dir, "server.properties"), properties...); errs[i] != nil {
				return
			}
			cmd := exec.CommandContext(ctx, jvm[0], format...)
			cmd.Dir = p.dir
			errs[i] = run(cmd)
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return k, startAll(ctx, k.Nodes)
}

// quickJVM trades peak speed for a start that takes about half the CPU.
var quickJVM = []string{"-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

// kafkaJVM returns the start of a command line that runs one of Kafka's classes.
func kafkaJVM(ctx context.Context, version string) ([]string, error) {
	return Java(ctx, "kafka-"+version, "org.apache.kafka:kafka_2.13:"+version)
}

func (cfg KafkaConfig) properties(node int, addr string, controllers []string) []string {
	var voters []string
	for i, controller := range controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", i, controller))
	}
	listeners := strings.Join(append([]string{"PLAINTEXT://" + addr}, cfg.listeners...), ",")
	replicas, inSync := 1, 1
	if cfg.Nodes >= 3 {
		replicas, inSync = 3, 2
	}
	return append([]string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", node),
		"log.dirs=data",
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"listeners=" + listeners + ",CONTROLLER://" + controllers[node],
		"advertised.listeners=" + listeners,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
		"controller.listener.names=CONTROLLER",
		"inter.broker.listener.name=PLAINTEXT",
		"auto.create.topics.enable=false",
		"group.initial.rebalance.delay.ms=0",
		"offsets.topic.num.partitions=3",
		"transaction.state.log.num.partitions=3",
		fmt.Sprint("default.replication.factor=", replicas),
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("min.insync.replicas=", inSync),
		fmt.Sprint("transaction.state.log.min.isr=", inSync),
		"log.cleaner.dedupe.buffer.size=16777216",
		"log.segment.delete.delay.ms=1000",
		// A killed broker cannot rejoin until its old session has expired.
		"broker.heartbeat.interval.ms=500",
		fmt.Sprint("broker.session.timeout.ms=", cfg.sessionTimeout().Milliseconds()),
	}, cfg.Properties...)
}

func (cfg KafkaConfig) sessionTimeout() time.Duration {
	if cfg.LongLived {
		return time.Minute
	}
	return 4 * time.Second
}

// brokerServes checks that the broker at addr counts node among the live ones.
func brokerServes(ctx context.Context, addr string, node int32) error {
	if err := accepts(ctx, addr); err != nil {
		return err // at once, where a Kafka client would back off and retry
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(brokers.NodeIDs(), node) {
		return fmt.Errorf("node %d has not joined the cluster", node)
	}
	return nil
}
