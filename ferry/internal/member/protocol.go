package member

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrClassicProtocol goes to [Member.Trouble] when a client that was told to use
// the group protocol of KIP-848 falls back, which franz-go does without a word.
var ErrClassicProtocol = errors.New("kgo.ServerSideBalancer cannot be used, which leaves the classic group protocol: " +
	"it needs Kafka 4.0 or later with the consumer protocol turned on, and a sticky or range balancer")

// ServerSide reports whether a member's client was told to use the group protocol of KIP-848.
func ServerSide(client *kgo.Client) bool {
	on, _ := client.OptValue(kgo.ServerSideBalancer).(bool)
	return on
}

// A fallbackWatch is a client's hook. It goes by what the client sends, since a
// broker may list the new requests and still refuse them.
type fallbackWatch struct {
	report func(error)
	wanted bool
	once   sync.Once
}

// OnNewClient implements [kgo.HookNewClient].
func (w *fallbackWatch) OnNewClient(client *kgo.Client) { w.wanted = ServerSide(client) }

// OnBrokerWrite implements [kgo.HookBrokerWrite].
func (w *fallbackWatch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.JoinGroup.Int16() && w.wanted {
		w.once.Do(func() { w.report(ErrClassicProtocol) })
	}
}

// releaseInstance lets a restart take over an instance id at once. Under KIP-848
// franz-go leaves without naming the id, which the broker refuses; the id would
// then stay taken until the session had timed out.
func releaseInstance(ctx context.Context, client *kgo.Client) {
	instance, _ := client.OptValue(kgo.InstanceID).(string)
	if instance == "" || !ServerSide(client) {
		return
	}
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, _ = client.OptValue(kgo.ConsumerGroup).(string)
	req.MemberID, _ = client.GroupMetadata()
	req.InstanceID, req.MemberEpoch = &instance, -2 // which means "for a while"
	if errors.Is(client.LeaveGroupContext(ctx), kerr.InvalidRequest) {
		_, _ = req.RequestWith(ctx, client) // if this fails too, the session's timeout serves
	}
}
