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
	// Protocol is the transaction protocol, 1 or 2. Zero means 2.
	Protocol int
	// Nodes is the number of brokers, each also a controller. Zero means 1.
	// From three up, topics have three replicas and need two in sync.
	Nodes int
	// Properties are "name=value" broker settings that override the defaults.
	Properties []string
	// Advertise holds, by node, the address that clients are told to use, such
	// as a proxy's. Empty means the node's own.
	Advertise []string
	// LongLived gives the JVM a 2 GB heap and its optimising compiler, at the
	// cost of a slower start.
	LongLived bool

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
	if n := len(cfg.Advertise); n != 0 && n != cfg.Nodes {
		return nil, fmt.Errorf("%d advertised addresses for %d nodes", n, cfg.Nodes)
	}
	jvm, err := kafkaJVM(ctx)
	if err != nil {
		return nil, err
	}
	tuning := quickJVM
	if cfg.LongLived {
		tuning = []string{"-Xmx2g", "-XX:+UseG1GC"}
	}

	k := new(Kafka)
	addrs := make([]kafkaAddrs, cfg.Nodes)
	for i := range addrs {
		p, err := s.process(fmt.Sprint("kafka-", i))
		if err != nil {
			return nil, err
		}
		if addrs[i], err = newKafkaAddrs(p.Addr); err != nil {
			return nil, err
		}
		p.argv = slices.Concat(jvm, tuning, []string{"kafka.Kafka", "server.properties"})
		p.ready = func(ctx context.Context) error { return brokerServes(ctx, addrs[i].peer, int32(i)) }
		k.Nodes = append(k.Nodes, p)
	}

	id := make([]byte, 16)
	_, _ = rand.Read(id[1:]) // a zero first byte keeps the id from starting with "-"
	format := slices.Concat(jvm[1:], quickJVM, []string{
		"kafka.tools.StorageTool", "format", "--config", "server.properties",
		"--cluster-id", base64.RawURLEncoding.EncodeToString(id),
		"--feature", fmt.Sprint("transaction.version=", cfg.Protocol),
	})
	var wg sync.WaitGroup
	errs := make([]error, cfg.Nodes)
	for i, p := range k.Nodes {
		wg.Go(func() {
			if errs[i] = writeFile(filepath.Join(p.dir, "server.properties"), cfg.properties(i, addrs)...); errs[i] == nil {
				cmd := exec.CommandContext(ctx, jvm[0], format...)
				cmd.Dir = p.dir
				errs[i] = run(cmd)
			}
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
func kafkaJVM(ctx context.Context) ([]string, error) {
	program, err := java(ctx)
	if err != nil {
		return nil, err
	}
	classpath, err := kafkaClasspath(ctx)
	if err != nil {
		return nil, err
	}
	return []string{
		program, "-cp", classpath, "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
	}, nil
}

// kafkaAddrs are a node's listeners. Brokers reach each other on one of their
// own, so a proxy in front of the clients' listener disturbs only clients.
type kafkaAddrs struct{ client, peer, controller string }

func newKafkaAddrs(client string) (kafkaAddrs, error) {
	peer, peerErr := FreeAddr()
	controller, controllerErr := FreeAddr()
	return kafkaAddrs{client, peer, controller}, errors.Join(peerErr, controllerErr)
}

func (cfg KafkaConfig) properties(node int, addrs []kafkaAddrs) []string {
	var voters []string
	for i, a := range addrs {
		voters = append(voters, fmt.Sprintf("%d@%s", i, a.controller))
	}
	own := addrs[node]
	advertised := own.client
	if len(cfg.Advertise) > 0 {
		advertised = cfg.Advertise[node]
	}
	shared := strings.Join(append([]string{"PEER://" + own.peer, "CONTROLLER://" + own.controller}, cfg.listeners...), ",")
	replicas, inSync := 1, 1
	if cfg.Nodes >= 3 {
		replicas, inSync = 3, 2
	}
	return append([]string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", node),
		"log.dirs=data",
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"listeners=PLAINTEXT://" + own.client + "," + shared,
		"advertised.listeners=PLAINTEXT://" + advertised + "," + shared,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PEER:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
		"controller.listener.names=CONTROLLER",
		"inter.broker.listener.name=PEER",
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

// sessionTimeout is long for a shared broker, which a busy machine must not
// fence, and short for one that tests kill.
func (cfg KafkaConfig) sessionTimeout() time.Duration {
	if cfg.LongLived {
		return time.Minute
	}
	return 4 * time.Second
}

// brokerServes checks that the broker at addr counts node among the live ones.
func brokerServes(ctx context.Context, addr string, node int32) error {
	conn, err := dial(ctx, addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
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
