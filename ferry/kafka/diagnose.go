package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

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
	d := diagnosis{base: p.base}
	d.acks()
	d.brokers(ctx)
	d.protocol(ctx)
	d.transactions(ctx, outbox)
	for _, topic := range d.cfg.Topics {
		info, err := describeTopic(ctx, d.admin, topic, false)
		if err == nil {
			err = info.Unavailable
		}
		if d.check("topic "+topic, err, ferry.SeverityProblem, "it exists and may be written", "create the topic, and grant Write and DescribeConfigs on it") {
			d.replicas(info)
			d.sizeLimit("topic "+topic, info.Limit)
		}
	}
	return d.findings, nil
}

type diagnosis struct {
	*base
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
		ferry.SeverityWarning, "all in-sync replicas acknowledge", "use acks=all")
}

func (d *diagnosis) brokers(ctx context.Context) {
	settings, err := d.brokerSettings(ctx)
	if err = cmp.Or(err, fault(settings == nil, "the brokers' defaults may not be read")); err != nil {
		d.check("broker settings", err, ferry.SeverityWarning, "", "grant DescribeConfigs on the cluster, or name the topics to check")
		return
	}
	d.election("the brokers' default", settings)
	d.minInSync("the brokers' default", settings)
	if limit, err := strconv.Atoi(settings["message.max.bytes"]); err == nil {
		d.sizeLimit("the brokers' default", limit)
	}
}

func (d *diagnosis) election(subject string, settings map[string]string) {
	const setting = "unclean.leader.election.enable"
	d.check("unclean election", fault(settings[setting] == "true", subject+": a replica that lacks acknowledged records may become leader"),
		ferry.SeverityProblem, subject+": it is off", "set "+setting+"=false")
}

func (d *diagnosis) minInSync(subject string, settings map[string]string) int {
	least, _ := strconv.Atoi(settings["min.insync.replicas"])
	detail := fmt.Sprintf("%s: min.insync.replicas is %d", subject, least)
	d.check("in-sync replicas", fault(least < 2, detail+", so the loss of one broker can lose acknowledged records"),
		ferry.SeverityWarning, detail, "in production, use 3 replicas and min.insync.replicas=2")
	return least
}

func (d *diagnosis) sizeLimit(subject string, limit int) {
	detail := fmt.Sprintf("%s: records may have %d bytes", subject, limit)
	d.check("size limit", fault(limit < defaultEventLimit, detail+", less than enqueue accepts by default; larger events become dead letters"),
		ferry.SeverityWarning, detail, "raise "+kafkax.LimitSetting+", or lower Route.MaxBytes")
}

func (d *diagnosis) replicas(info *kafkax.Topic) {
	subject := "topic " + info.Name
	if info.Settings == nil {
		d.check(subject, errors.New("its settings may not be read, so its size limit is assumed"), ferry.SeverityWarning, "", "grant DescribeConfigs on it")
		return
	}
	d.election(subject, info.Settings)
	least := d.minInSync(subject, info.Settings)
	for _, p := range info.Partitions {
		if p.Leader < 0 || len(p.ISR) < min(least, len(p.Replicas)) {
			d.check("in-sync replicas", fmt.Errorf("%s: partition %d has %d of its %d replicas in sync, and cannot be written", subject, p.Partition, len(p.ISR), len(p.Replicas)),
				ferry.SeverityProblem, "", "bring its brokers back")
			return
		}
	}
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
		passed, err = name+" is missing, and a transactional relay may create it", createTopic(ctx, d.admin, name, receiptsSpec(outbox), true)
	} else if err == nil {
		err = checkReceipts(info, outbox)
	}
	remedy := fmt.Sprintf("give it cleanup.policy=compact and at least %d partitions, and grant Read, Write and DescribeConfigs on it", outbox.Lanes)
	if d.check("receipts topic", err, severity, passed, remedy) && exists {
		d.replicas(info)
	}
	d.check("transactional ids", d.checkIDs(ctx, outbox), severity, "each lane's id may be written", "grant Write on the prefix of the ids")
	d.check("transaction timeout", d.checkTimeout(ctx), severity, fmt.Sprintf("no broker setting is known to forbid %v", d.cfg.TransactionTimeout), "shorten the timeout")
}
