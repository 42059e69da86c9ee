package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// defaultEventLimit is ferry.Route's default MaxBytes, with room for framing.
const defaultEventLimit = 1_001_000

// Diagnose implements [ferry.Diagnoser]. It checks the cluster, each of
// [Config.Topics], and what transactional mode needs. It changes nothing and
// disturbs no relay. What only transactional mode needs is a warning, not a
// problem, unless that mode is on or the outbox has a receipts topic.
func (p *Publisher) Diagnose(ctx context.Context, outbox ferry.Meta) ([]ferry.Finding, error) {
	if err := p.Ping(ctx); err != nil {
		return nil, err
	}
	brokers, err := kadm.NewClient(p.base.admin).ListBrokers(ctx)
	if err != nil {
		return nil, fail("list the brokers", err)
	}
	d := diagnosis{base: p.base, size: len(brokers)}
	d.acks()
	d.brokers(ctx)
	d.protocol(ctx)
	d.transactions(ctx, outbox)
	if len(d.cfg.Topics) == 0 {
		d.check("topics", errors.New("none is named, so no event topic's settings or partitions are checked"), ferry.SeverityWarning, "", "name them, with --topics or Config.Topics")
	}
	for _, topic := range d.cfg.Topics {
		info, err := describeTopic(ctx, d.admin, topic, false)
		if err == nil {
			err = info.Unavailable
		}
		if d.check("topic "+topic, err, ferry.SeverityProblem, "it exists and may be written", "create the topic, and grant Write and DescribeConfigs on it") {
			d.replicas(info)
			d.keys(ctx, info)
			if info.NoSettings == nil && d.known("size limit", "topic "+topic, info.Settings, kafkax.LimitSetting) {
				d.sizeLimit("topic "+topic, info.Limit)
			}
		}
	}
	return d.findings, nil
}

type diagnosis struct {
	*base
	size     int               // of the cluster, in brokers
	defaults map[string]string // a broker's settings
	findings []ferry.Finding
}

// check records a finding from an error, and reports whether there was none.
func (d *diagnosis) check(name string, err error, severity ferry.Severity, passed, remedy string) bool {
	f := ferry.Finding{Check: name, Severity: ferry.SeverityOK, Detail: passed}
	if err != nil {
		f = ferry.Finding{Check: name, Severity: severity, Detail: err.Error(), Remedy: remedy}
	}
	d.findings = append(d.findings, f)
	return err == nil
}

// fault is an error with the given text if bad is set, and otherwise nil.
func fault(bad bool, text string) error {
	if bad {
		return errors.New(text)
	}
	return nil
}

func (d *diagnosis) acks() {
	d.check("acks", fault(d.cfg.Acks != AcksAll, "only the leader acknowledges, so its failure can lose events"),
		ferry.SeverityProblem, "all in-sync replicas acknowledge", "use acks=all")
}

func (d *diagnosis) brokers(ctx context.Context) {
	settings, err := d.brokerSettings(ctx)
	if err != nil {
		d.check("broker settings", err, ferry.SeverityWarning, "", "grant DescribeConfigs on the cluster, or name the topics to check")
		return
	}
	d.defaults = settings
	d.election("the brokers' default", settings)
	d.minInSync("the brokers' default", settings, ferry.SeverityWarning)
	if limit, err := strconv.Atoi(settings["message.max.bytes"]); err == nil {
		d.sizeLimit("the brokers' default", limit)
	}
}

// known warns if a setting is unknown, and reports whether it is known.
func (d *diagnosis) known(name, subject string, settings map[string]string, setting string) bool {
	return settings[setting] != "" ||
		d.check(name, fmt.Errorf("%s: %s is unknown", subject, setting), ferry.SeverityWarning, "", "look it up in your provider's console or manual")
}

func (d *diagnosis) election(subject string, settings map[string]string) {
	const setting = "unclean.leader.election.enable"
	if !d.known("unclean election", subject, settings, setting) {
		return
	}
	d.check("unclean election", fault(settings[setting] == "true", subject+": a replica that lacks acknowledged records may become leader"),
		ferry.SeverityProblem, subject+": it is off", "set "+setting+"=false")
}

func (d *diagnosis) minInSync(subject string, settings map[string]string, severity ferry.Severity) {
	if !d.known("in-sync replicas", subject, settings, "min.insync.replicas") {
		return
	}
	least, _ := strconv.Atoi(settings["min.insync.replicas"])
	detail := fmt.Sprintf("%s: min.insync.replicas is %d", subject, least)
	d.check("in-sync replicas", fault(least < 2, detail+", so the loss of one broker can lose acknowledged records"),
		severity, detail, "in production, use 3 replicas and min.insync.replicas=2")
}

func (d *diagnosis) sizeLimit(subject string, limit int) {
	detail := fmt.Sprintf("%s: records may have %d bytes", subject, limit)
	d.check("size limit", fault(limit < defaultEventLimit, detail+", less than enqueue accepts by default; larger events become dead letters"),
		ferry.SeverityWarning, detail, "raise "+kafkax.LimitSetting+", or lower Route.MaxBytes")
}

func (d *diagnosis) replicas(info *kafkax.Topic) {
	subject := "topic " + info.Name
	if sick := info.Sicknesses(true); len(sick) > 0 {
		d.check("in-sync replicas", fmt.Errorf("%s: %w", subject, sick[0]), ferry.SeverityProblem, "", "bring its brokers back")
	}
	// A smaller cluster cannot do better, and is for development.
	severity := ferry.SeverityWarning
	if d.size >= 3 {
		severity = ferry.SeverityProblem
		if slices.ContainsFunc(info.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.Replicas) == 1 }) {
			d.check("in-sync replicas", errors.New(subject+": it has one replica, so the loss of one broker loses its records"), severity, "", "give it 3 replicas")
		}
	}
	if info.NoSettings != nil {
		d.check(subject, fmt.Errorf("its replication is unknown, and its size limit is assumed: %w", info.NoSettings), ferry.SeverityWarning, "",
			"grant DescribeConfigs on it, or look its settings up in your provider's console")
		return
	}
	d.election(subject, info.Settings)
	d.minInSync(subject, info.Settings, severity)
}

func (d *diagnosis) protocol(ctx context.Context) {
	level, err := transactionProtocol(ctx, d.admin)
	err = cmp.Or(err, fault(level < 2, "the cluster uses protocol 1, which is safe here but costs a round trip for each batch"))
	d.check("transaction protocol", err, ferry.SeverityWarning, fmt.Sprintf("the cluster uses protocol %d", level), "on Kafka 4.0 or later, set the feature transaction.version=2")
}

func (d *diagnosis) transactions(ctx context.Context, outbox ferry.Meta) {
	name := d.receiptsTopic(outbox)
	info, err := describeTopic(ctx, d.admin, name, false)
	exists := err == nil && len(info.Partitions) > 0
	severity := ferry.SeverityWarning
	if d.cfg.Transactional || exists {
		severity = ferry.SeverityProblem
	}

	passed := name + " is compacted and has a partition for each lane"
	if err == nil && errors.Is(info.Unavailable, kerr.UnknownTopicOrPartition) {
		passed = name + " is missing, and a transactional relay may create it"
		err = kafkax.CreateCompacted(receiptsSegmentBytes, func(settings map[string]string) error {
			return createTopic(ctx, d.admin, name, TopicConfig{Partitions: outbox.Lanes, Settings: settings}, true)
		})
	} else if err == nil {
		err = checkReceipts(info, outbox)
	}
	remedy := fmt.Sprintf("give it cleanup.policy=compact and at least %d partitions, and grant Read, Write and DescribeConfigs on it", outbox.Lanes)
	if err == nil && exists {
		d.check("receipts topic", policyUnknown(info), ferry.SeverityWarning, passed, "see in your provider's console that it is \"compact\" alone")
		d.replicas(info)
	} else {
		d.check("receipts topic", err, severity, passed, remedy)
	}
	d.check("transactional ids", d.checkIDs(ctx, outbox), severity, "each lane's id may be written", "grant Write on the prefix of the ids")
	if d.known("transaction timeout", "the brokers' default", d.defaults, maxTimeoutSetting) {
		d.check("transaction timeout", d.checkTimeout(d.defaults), severity, fmt.Sprintf("the brokers allow %v", d.cfg.TransactionTimeout), "shorten the timeout")
	}
	d.release(ctx, outbox, severity)
}

func (d *diagnosis) release(ctx context.Context, outbox ferry.Meta, severity ferry.Severity) {
	err := kafkax.CheckRelease(ctx, d.admin)
	if !errors.Is(err, kafkax.ErrSkipsMarkers) {
		d.check("broker release", err, ferry.SeverityWarning, "no broker runs Kafka 4.3 or 4.4", "make sure that it is not 4.3.0 to 4.3.2 or 4.4.0")
		return
	}
	d.check("broker release", err, severity, "", "run Kafka 4.2, or a release with the fix; a broker does not tell its patch number, so check that yourself")
	found, unknown := d.findHanging(ctx, slices.Clone(d.cfg.Topics), outbox)
	for _, hanging := range found {
		d.check("hanging transactions", hanging, ferry.SeverityProblem, "", "stop the relays, copy its records with a read_uncommitted consumer, and end it with kafka-transactions.sh")
	}
	if len(found) == 0 {
		d.check("hanging transactions", unknown, ferry.SeverityWarning, "the lanes have none", "grant Read on the topics")
	}
}
