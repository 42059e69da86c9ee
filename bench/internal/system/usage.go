package system

import (
	"syscall"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/proc"
)

// Usage is how much CPU time each party to a trial has had so far. That of a
// server whose process cannot be seen stays zero.
type Usage struct {
	Relays, Database, Brokers time.Duration

	// Bench is this process: the writers, the consumer, the wires and a direct producer.
	Bench time.Duration
}

// Usage is for taking differences. It counts whatever else the servers do.
func (o *Outbox) Usage() Usage {
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	u := Usage{
		Database: proc.FamilyCPUTime(o.lab.storePIDs[o.Store]...),
		Brokers:  proc.FamilyCPUTime(o.lab.brokerPIDs...),
		Bench:    time.Duration(self.Utime.Nano() + self.Stime.Nano()),
	}
	relays := o.children
	if o.Kind == Debezium {
		relays = o.lab.worker.lives
	}
	for _, p := range relays {
		u.Relays += p.cpuTime()
	}
	return u
}

func (p *process) cpuTime() time.Duration {
	if ran := proc.FamilyCPUTime(p.PID()); p.alive() {
		return ran
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
