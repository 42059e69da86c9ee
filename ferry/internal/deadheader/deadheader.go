// Package deadheader names the headers of a record on a dead-letter topic.
package deadheader

// The headers that describe the original event and its failure.
const (
	Topic  = "ferry-dead-topic"
	ID     = "ferry-dead-id"
	Kind   = "ferry-dead-kind"
	Reason = "ferry-dead-reason"
	Time   = "ferry-dead-time"

	// Omitted lists the parts that were left out for their size.
	Omitted = "ferry-dead-omitted"
)
