package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

var (
	errLiveGroup = errors.New("the group has members; stop them all first, and wait for the session timeout of any that was killed or has an instance id")
	errFlowGroup = errors.New("the group is a flow's, which resumes where its snapshots end whatever the group's offset is; " +
		"give the flow a DeadLetterTopic, and have its fold's Handler return ferry.ErrUndecodable for the record")
)

// SkipRecord moves a stopped consumer group past one record, which must be the
// next that the group would get from its partition. It reports false, and
// changes nothing, if the group is past the record already.
//
// It refuses a group that has members, and a flow's group, with an error that
// matches [ferry.ErrInvalid].
func SkipRecord(ctx context.Context, cluster Cluster, group, topic string, partition int32, offset int64) (skipped bool, err error) {
	op := fmt.Sprintf("move group %q past topic %q, partition %d, offset %d", group, topic, partition, offset)
	refuse := func(why error) (bool, error) {
		return false, &Error{Kind: ferry.ErrFatal, Op: op, Err: fmt.Errorf("%w request: %w", ferry.ErrInvalid, why)}
	}
	if err := cluster.check(); err != nil {
		return false, err
	}
	if err := cmp.Or(member.CheckGroup(group), topicname.Check(topic)); err != nil {
		return refuse(err)
	}
	if partition < 0 || offset < 0 {
		return refuse(errors.New("partitions and offsets start at 0"))
	}
	reader, err := cluster.newLogReader()
	if err != nil {
		return false, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, 4*kafkax.AdminTimeout)
	defer cancel()
	if err := cluster.ping(ctx, reader.Client); err != nil {
		return false, err
	}

	admin := kadm.NewClient(reader.Client)
	groups, _ := admin.ListGroups(ctx) // only for a clear refusal: the broker takes no commit for a live group
	offsets, err := admin.FetchOffsets(ctx, group)
	at, found := offsets.Lookup(topic, partition)
	if err = cmp.Or(err, at.Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, fail(op, err)
	}
	isFlow := at.Metadata == member.FlowMark
	if !isFlow && !strings.HasPrefix(at.Metadata, stampPrefix) { // the first release marked no offsets
		_, err := member.Describe(ctx, reader.Client, group+"-snapshots")
		isFlow = err == nil
	}
	switch state := groups[group].State; {
	case isFlow:
		return refuse(errFlowGroup)
	case state != "" && state != "Empty" && state != "Dead":
		return refuse(errLiveGroup)
	case !found || at.At < 0:
		return refuse(errors.New("the group has no offset there; check the names and the partition"))
	case at.At > offset:
		return false, nil
	}

	// Only markers and aborted records may lie between the group and the record.
	next, err := reader.first(ctx, topic, partition, at.At, offset)
	switch {
	case err != nil:
		return false, err
	case next == nil:
		return refuse(fmt.Errorf("there is no such record; the group is at offset %d", at.At))
	case next.Offset != offset:
		return refuse(fmt.Errorf("the group's next record is at offset %d, and would be skipped too", next.Offset))
	}

	at.At, at.LeaderEpoch = offset+1, next.LeaderEpoch
	moved := kadm.Offsets{}
	moved.Add(at.Offset)
	switch err := admin.CommitAllOffsets(ctx, group, moved); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress): // one has joined since
		return refuse(errLiveGroup)
	case err != nil:
		return false, fail(op, err)
	}
	return true, nil
}
