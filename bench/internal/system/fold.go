package system

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/ferry-outbox/ferry-go/bench/internal/fold"
)

// A Folder folds an outbox's topic. Its processes count as the outbox's relays.
type Folder struct {
	// Job is for a flow in memory that emits nothing, or for the bare loop.
	Job fold.Job

	// Dir and the topic Output last until the outbox is closed.
	Dir, Output string

	outbox *Outbox
}

// NewFolder builds the program and creates the topics.
func (o *Outbox) NewFolder(ctx context.Context) (*Folder, error) {
	f := &Folder{outbox: o, Output: o.Name + "_output", Job: fold.Job{
		Brokers: o.lab.brokers, Input: o.Name, Snapshots: o.Name + "_snapshots", Partitions: Partitions, Bare: o.Kind == Bare,
	}}
	var err error
	if f.Dir, err = os.MkdirTemp("", o.Name); err != nil {
		return nil, err
	}
	o.onClose(func(context.Context) error { return os.RemoveAll(f.Dir) })
	o.onClose(func(ctx context.Context) error { return o.lab.deleteTopics(ctx, f.Output, f.Job.Snapshots) })
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", f.Dir, "./internal/fold/folder").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, out)
	}
	// These are the settings that a flow would choose.
	settings := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new(fmt.Sprint(64 << 20))}
	if _, err := o.lab.Admin.CreateTopic(ctx, Partitions, -1, settings, f.Job.Snapshots); err != nil {
		return nil, fmt.Errorf("create topic %s: %w", f.Job.Snapshots, err)
	}
	return f, o.lab.createTopic(ctx, f.Output)
}

// Run does a job in a new process.
func (f *Folder) Run(ctx context.Context, job fold.Job) (result fold.Result, err error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return result, err
	}
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(f.Dir, "folder"), string(encoded))
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	p, err := launch(cmd)
	if err != nil {
		return result, err
	}
	f.outbox.children = append(f.outbox.children, p)
	if <-p.exited; p.err != nil {
		return result, fmt.Errorf("the fold's process: %w", p.err)
	}
	return result, json.Unmarshal(out.Bytes(), &result)
}
