package system

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

const (
	connectVersion  = "4.4.0"
	debeziumVersion = "3.7.1.Final"
)

// A connectWorker is a Kafka Connect cluster of one, in distributed mode. It
// serves one connector after another, so that its JVM stays warm.
type connectWorker struct {
	*process
	lab  *Lab
	name string // of its group, and the start of its topics'
	addr string
	dir  string
	jvm  []string

	// lives are the processes that it has had, the present one last.
	lives []*process
}

// connectWorker returns the lab's worker, installing and starting it if need be.
func (l *Lab) connectWorker(ctx context.Context) (*connectWorker, error) {
	if l.worker == nil {
		jvm, err := servers.Java(ctx, "connect-"+connectVersion+"-debezium-"+debeziumVersion,
			"org.apache.kafka:connect-runtime:"+connectVersion, "io.debezium:debezium-connector-postgres:"+debeziumVersion)
		if err != nil {
			return nil, err
		}
		w := &connectWorker{lab: l, name: uniqueName(), jvm: jvm}
		if w.addr, err = servers.FreeAddr(); err != nil {
			return nil, err
		}
		if w.dir, err = os.MkdirTemp("", "ferry-bench-"); err != nil {
			return nil, err
		}
		l.worker, l.versions["Kafka Connect"], l.versions["Debezium"] = w, connectVersion, debeziumVersion
		if err := errors.Join(w.writeProperties(), l.createTopic(ctx, w.probeTopic())); err != nil {
			return nil, err
		}
	}
	return l.worker, l.worker.revive()
}

// probeTopic gets the events that show a new connector to be streaming.
func (w *connectWorker) probeTopic() string { return w.name + "_probe" }

func (w *connectWorker) writeProperties() error {
	lines := []string{
		"bootstrap.servers=" + strings.Join(w.lab.route.brokers, ","),
		"group.id=" + w.name,
		"listeners=http://" + w.addr,
		"exactly.once.source.support=enabled",
		"key.converter=org.apache.kafka.connect.storage.StringConverter",
		"value.converter=org.apache.kafka.connect.storage.StringConverter",
		"offset.storage.partitions=1",
		"status.storage.partitions=1",
		"topic.tracking.enable=false",

		// These bring a killed worker's task back as soon as the broker allows.
		"plugin.discovery=service_load",
		"session.timeout.ms=6000",
		"scheduled.rebalance.max.delay.ms=0",
	}
	for _, kind := range []string{"config", "offset", "status"} {
		lines = append(lines, kind+".storage.topic="+w.name+"_"+kind, kind+".storage.replication.factor=-1")
	}
	return os.WriteFile(filepath.Join(w.dir, "worker.properties"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// revive starts the worker's process unless it is running.
func (w *connectWorker) revive() error {
	if w.process != nil && w.alive() {
		return nil
	}
	log, err := os.Create(filepath.Join(w.dir, "worker.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	tuning := []string{"-Xms1g", "-Xmx2g", "-XX:+UseParallelGC"}
	if w.process != nil && w.killed.Load() {
		// Nothing is timed after a kill, so a quick start is worth more than speed.
		tuning = []string{"-Xmx2g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	}
	cmd := exec.Command(w.jvm[0], slices.Concat(w.jvm[1:], tuning,
		[]string{"org.apache.kafka.connect.cli.ConnectDistributed", "worker.properties"})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.dir, log, log
	if w.process, err = launch(cmd); err == nil {
		w.lives = append(w.lives, w.process)
	}
	return err
}

func (w *connectWorker) remove(ctx context.Context) error {
	if w.process != nil {
		w.Kill()
	}
	topics := []string{w.name + "_config", w.name + "_offset", w.name + "_status", w.probeTopic()}
	return errors.Join(w.lab.deleteTopics(ctx, topics...), os.RemoveAll(w.dir))
}

// explain adds the end of the worker's log to an error.
func (w *connectWorker) explain(err error) error {
	log, _ := os.ReadFile(filepath.Join(w.dir, "worker.log"))
	return fmt.Errorf("%w\nKafka Connect's log ends:\n%s", err, log[max(0, len(log)-3000):])
}

// call makes a REST request about a connector, and waits out a worker that is
// starting or rebalancing.
func (w *connectWorker) call(ctx context.Context, method, path string, config map[string]string) error {
	var body []byte
	if config != nil {
		body, _ = json.Marshal(config) // a map of strings cannot fail
	}
	return Await(ctx, method+" "+path, 200*time.Millisecond, func() (bool, error) {
		if !w.alive() {
			return false, errors.New("the worker has exited")
		}
		req, err := http.NewRequestWithContext(ctx, method, "http://"+w.addr+"/connectors/"+path, bytes.NewReader(body))
		if err != nil {
			return false, err
		}
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return false, nil
		}
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusBadRequest {
			reply, _ := io.ReadAll(resp.Body)
			return false, fmt.Errorf("refused: %s", reply)
		}
		return resp.StatusCode < 300, nil
	})
}
