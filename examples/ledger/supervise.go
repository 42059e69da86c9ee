package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// instances are the processes, each named for its role.
var instances = []string{"teller-1", "relay-1", "relay-2", "fold-1", "fold-2", "inbox-1"}

// A report counts what happened in a run.
type report struct{ kills, repeats, postings int64 }

type supervisor struct {
	*ledger
	kills, repeats atomic.Int64
}

// supervise kills and restarts every process so many times. Then it stops the
// teller, and lets the others finish the work.
func (l *ledger) supervise(ctx context.Context, kills int) (report, error) {
	s := &supervisor{ledger: l}
	group, ctx := errgroup.WithContext(ctx)
	working, finish := context.WithCancel(ctx)
	defer finish()
	telling, closeCounter := context.WithCancel(working)
	defer closeCounter()

	var killing, tellers sync.WaitGroup
	for _, instance := range instances {
		life, done := working, func() {}
		if strings.HasPrefix(instance, "teller") {
			tellers.Add(1)
			life, done = telling, tellers.Done
		}
		killing.Add(1)
		group.Go(func() error {
			defer done()
			err := s.torment(life, instance, kills)
			if killing.Done(); err != nil {
				return err
			}
			return s.live(life, instance, func() {})
		})
	}
	group.Go(func() error {
		defer finish()
		killing.Wait()
		closeCounter()
		tellers.Wait()
		return l.awaitRest(ctx)
	})
	err := group.Wait()
	return report{kills: s.kills.Load(), repeats: s.repeats.Load()}, err
}

// torment kills an instance at random moments: mostly at work, and every third
// time while it starts or recovers.
func (s *supervisor) torment(ctx context.Context, instance string, kills int) error {
	for i := 0; i < kills && ctx.Err() == nil; i++ {
		life, kill := context.WithCancel(ctx)
		killSoon := sync.OnceFunc(func() { time.AfterFunc(rand.N(400*time.Millisecond), kill) })
		if i%3 == 1 {
			killSoon()
		}
		err := s.live(life, instance, killSoon)
		if kill(); err != nil {
			return err
		}
		s.kills.Add(1)
	}
	return nil
}

// live runs an instance until ctx ends, and then kills it with SIGKILL.
func (s *supervisor) live(ctx context.Context, instance string, onWork func()) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	role, _, _ := strings.Cut(instance, "-")
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %s", childVariable, s.name, role, instance))
	var log strings.Builder
	cmd.Stderr = &log
	if _, err := cmd.StdinPipe(); err != nil { // it closes if this process dies
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err = cmd.Start(); err == nil {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if lines.Text() == repeated {
				s.repeats.Add(1)
			} else {
				onWork()
			}
		}
		err = cmd.Wait()
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%s ended by itself: %w\n%s", instance, err, &log)
}
