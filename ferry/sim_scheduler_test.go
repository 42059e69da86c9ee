package ferry_test

import (
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
)

// A scheduler runs actors one step at a time, in an order that its seed alone
// decides. Between any two steps it may freeze or kill an actor, and it may
// lose, repeat or delay any request.
type scheduler struct {
	*rand.Rand
	now     int
	calm    bool // no more faults
	actors  []*actor
	current *actor
	late    []func()

	// faults counts each kind of fault at each step, over many schedules.
	faults map[fault]int
}

type fault struct{ kind, step string }

type actor struct {
	body   func()
	mortal bool // a kill restarts the body
	step   string
	wakeAt int

	resume func() (struct{}, bool)
	kill   func()
	yield  func(struct{}) bool
}

type killed struct{}

var errLost = errors.New("lost on the network")

func (s *scheduler) oneIn(n int) bool { return !s.calm && s.IntN(n) == 0 }

func (s *scheduler) spawn(mortal bool, body func()) {
	a := &actor{body: body, mortal: mortal}
	a.start()
	s.actors = append(s.actors, a)
}

func (a *actor) start() {
	a.resume, a.kill = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if p := recover(); p != nil && p != (killed{}) {
				panic(p)
			}
		}()
		a.yield = yield
		a.body()
	})
}

// pause hands control back to the scheduler.
func (s *scheduler) pause(step string) {
	a := s.current
	if a.step = step; !a.yield(struct{}{}) {
		panic(killed{})
	}
}

func (s *scheduler) sleep(steps int) {
	s.current.wakeAt = s.now + steps
	s.pause("sleep")
}

func (s *scheduler) tick() {
	s.now++
	if len(s.late) > 0 && s.oneIn(12) {
		i := s.IntN(len(s.late))
		s.late[i]()
		s.late = slices.Delete(s.late, i, i+1)
	}
	a := s.actors[s.IntN(len(s.actors))]
	for a.wakeAt <= s.now {
		s.current = a
		if _, running := a.resume(); !running {
			a.wakeAt = 1 << 30
		} else if a.mortal && s.oneIn(70) {
			s.faults[fault{"kill", a.step}]++
			a.kill()
			a.start()
			a.wakeAt = s.now + s.IntN(20)
		} else if s.oneIn(25) {
			s.faults[fault{"freeze", a.step}]++
			a.wakeAt = s.now + 1 + s.IntN(60)
		}
		if s.calm || s.IntN(4) == 0 {
			return
		}
	}
}

// settle kills everyone, lets the late requests arrive, and ends the faults.
func (s *scheduler) settle() {
	for _, a := range s.actors {
		a.kill()
	}
	for _, arrive := range s.late {
		arrive()
	}
	s.actors, s.late, s.calm = nil, nil, true
}

// request takes effect on a server, unless the network interferes.
func request[T any](s *scheduler, step string, effect func() (T, error)) (none T, _ error) {
	s.pause(step)
	switch {
	case s.oneIn(60):
		s.faults[fault{"lost request", step}]++
		return none, errLost
	case s.oneIn(30):
		s.faults[fault{"late request", step}]++
		s.late = append(s.late, func() { _, _ = effect() })
		return none, errLost
	}
	result, err := effect()
	s.pause(step + " reply")
	if s.oneIn(40) {
		s.faults[fault{"lost reply", step}]++
		return none, errLost
	}
	return result, err
}

// resent is a request through a driver that may send it again after a loss.
func resent[T any](s *scheduler, step string, effect func() (T, error)) (result T, sent int, err error) {
	for {
		result, err = request(s, step, effect)
		if sent++; !errors.Is(err, errLost) || s.IntN(3) == 0 {
			return result, sent, err
		}
	}
}
