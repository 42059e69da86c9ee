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
type report struct{ kills, resent, warm, repeats, postings int64 }

type supervisor struct {
	*ledger
	kills, resent, warm, repeats atomic.Int64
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
			return s.live(life, instance, os.Kill, func() {})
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
	return report{kills: s.kills.Load(), resent: s.resent.Load(), warm: s.warm.Load(), repeats: s.repeats.Load()}, err
}

// torment kills an instance at random moments: mostly at work, and every third
// time while it starts or recovers.
//
// No process lives long enough to save its disk cache unasked. So a fold is also
// stopped cleanly now and then, and the kills leave it a cache that is behind.
func (s *supervisor) torment(ctx context.Context, instance string, kills int) error {
	for i := 0; i < kills && ctx.Err() == nil; i++ {
		if i%3 == 0 && strings.HasPrefix(instance, "fold") {
			life, stop := context.WithCancel(ctx)
			err := s.live(life, instance, os.Interrupt, stop)
			if stop(); err != nil {
				return err
			}
		}
		life, kill := context.WithCancel(ctx)
		killSoon := sync.OnceFunc(func() { time.AfterFunc(rand.N(400*time.Millisecond), kill) })
		if i%3 == 1 {
			killSoon()
		}
		err := s.live(life, instance, os.Kill, killSoon)
		if kill(); err != nil {
			return err
		}
		s.kills.Add(1)
	}
	return nil
}

// live runs an instance until ctx ends, and then sends it a signal.
func (s *supervisor) live(ctx context.Context, instance string, end os.Signal, onWork func()) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	role, _, _ := strings.Cut(instance, "-")
	cmd := exec.CommandContext(ctx, self)
	cmd.Cancel = func() error { return cmd.Process.Signal(end) }
	cmd.WaitDelay = time.Minute // after which it is killed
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
			switch lines.Text() {
			case resent:
				s.resent.Add(1)
			case warm:
				s.warm.Add(1)
			case repeated:
				s.repeats.Add(1)
			default:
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
