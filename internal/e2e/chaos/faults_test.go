package chaos

import (
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// A fault harms a run through one of its relays, or through a server, and then
// undoes what would not heal by itself.
type fault struct {
	name   string
	inject func(r *run, x *relay)
}

// anyModeFaults suit a relay in either mode.
var anyModeFaults = []fault{
	{"SIGKILL", func(r *run, x *relay) {
		x.kill()
		x.start()
	}},
	{"SIGTERM", func(r *run, x *relay) {
		r.busy(x)
		x.stop()
		x.start()
	}},
	{"SIGSTOP", func(r *run, x *relay) {
		r.busy(x)
		x.freeze()
		r.catchUp()
		x.signal(syscall.SIGCONT)
	}},
	{"SIGSTOP with records in flight", func(r *run, x *relay) {
		r.freezeAt(x, x.proxy.Hold(kmsg.Produce))
	}},
	{"SIGSTOP before the producer is initialised", func(r *run, x *relay) {
		x.kill()
		held := x.proxy.Hold(kmsg.InitProducerID)
		x.start()
		r.freezeAt(x, held)
	}},
	{"reply to records lost", func(r *run, x *relay) { r.hit(x.proxy.DropReply(kmsg.Produce)) }},
	{"connections cut", func(r *run, x *relay) {
		r.busy(x)
		x.proxy.Cut()
	}},
	{"Kafka unreachable", func(r *run, x *relay) {
		r.busy(x)
		restore := x.proxy.Blackout()
		time.Sleep(shortLease)
		restore()
	}},
}

// commitFaults strike at the commit of a Kafka transaction.
var commitFaults = []fault{
	{"SIGKILL just after a commit", func(r *run, x *relay) {
		held := r.hit(x.proxy.HoldReply(kmsg.EndTxn))
		x.kill()
		held.Release()
		x.start()
	}},
	{"SIGKILL just before a commit, which arrives late", func(r *run, x *relay) {
		held := r.hit(x.proxy.Hold(kmsg.EndTxn))
		x.kill()
		x.start()
		r.catchUp()
		r.deliverLate(held)
	}},
	{"SIGSTOP just before a commit", func(r *run, x *relay) { r.freezeAt(x, x.proxy.Hold(kmsg.EndTxn)) }},
	{"SIGSTOP just after a commit", func(r *run, x *relay) { r.freezeAt(x, x.proxy.HoldReply(kmsg.EndTxn)) }},
	{"commit lost", func(r *run, x *relay) { r.hit(x.proxy.DropRequest(kmsg.EndTxn)) }},
	{"reply to a commit lost", func(r *run, x *relay) { r.hit(x.proxy.DropReply(kmsg.EndTxn)) }},
	{"commit sent twice, the first arriving late", func(r *run, x *relay) {
		held := r.hit(x.proxy.Hold(kmsg.EndTxn))
		held.CutClient()
		r.catchUp()
		r.deliverLate(held)
	}},
}

// claimFaults strike at the commit of a Claim.
var claimFaults = []fault{
	{"reply to a claim lost", func(r *run, x *relay) {
		claim := x.claims.catch()
		close(claim.release)
		r.await("the store answers a claim", claim.answered.Load)
	}},
	{"claim cut off, and arriving late", func(r *run, x *relay) {
		claim := x.claims.catch()
		r.await("the relay claims", claim.caught.Load)
		r.catchUp()
		close(claim.release)
		r.await("the store answers the late claim", claim.answered.Load)
	}},
}

var (
	killDatabase = fault{"database killed", func(r *run, _ *relay) {
		server := r.outbox.primary()
		server.Kill()
		server.Start()
	}}
	restartDatabase = fault{"database restarted", func(r *run, _ *relay) {
		server := r.outbox.primary()
		server.Stop()
		server.Start()
	}}
	stepDown = fault{"MongoDB primary stepped down", func(r *run, _ *relay) { r.outbox.stepDown() }}

	killBroker = fault{"broker killed", func(r *run, _ *relay) {
		node := r.cluster.nodes[r.rand.IntN(len(r.cluster.nodes))]
		node.Kill()
		node.Start()
		r.awaitReplicas()
	}}
	restartBrokers = fault{"every broker restarted in turn", func(r *run, _ *relay) {
		for _, node := range r.cluster.nodes {
			node.Stop()
			if len(r.cluster.nodes) > 1 {
				r.catchUp()
			}
			node.Start()
			r.awaitReplicas()
		}
	}}
)

// hit waits until the proxy's fault has met a request.
func (r *run) hit(f *faultproxy.Fault) *faultproxy.Fault {
	r.await("the relay sends the request that the fault waits for", f.Happened)
	if r.aimsAtConvoys() && f.Key() != kmsg.InitProducerID {
		r.struck++
	}
	return f
}

// busy waits until x is seen to publish.
func (r *run) busy(x *relay) {
	before := x.proxy.Count(kmsg.Produce)
	r.await("the relay publishes", func() bool { return x.proxy.Count(kmsg.Produce) > before })
}

// freezeAt stops x where the proxy holds it, until others have taken its lanes
// and moved on. Then both the held frame and the process go on.
func (r *run) freezeAt(x *relay, held *faultproxy.Fault) {
	r.hit(held)
	x.freeze()
	r.catchUp()
	r.deliverLate(held)
	x.signal(syscall.SIGCONT)
}

// deliverLate releases a held request, and notes if the broker fences it off.
func (r *run) deliverLate(held *faultproxy.Fault) {
	held.Release()
	var code int16
	switch reply := held.Reply().(type) {
	case *kmsg.EndTxnResponse:
		code = reply.ErrorCode
	case *kmsg.ProduceResponse:
		code = reply.Topics[0].Partitions[0].ErrorCode
	}
	if code == kerr.ProducerFenced.Code || code == kerr.InvalidProducerEpoch.Code {
		r.fenced++
	}
}

// awaitReplicas waits until every replica of every partition is in sync.
func (r *run) awaitReplicas() {
	r.await("all replicas are in sync", func() bool {
		topics, err := r.admin.ListTopicsWithInternal(r.Context())
		if err != nil || len(topics) == 0 {
			return false
		}
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					return false
				}
			}
		}
		return true
	})
}
