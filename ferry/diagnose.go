package ferry

import "context"

// A Diagnoser is a [Store] or a [Publisher] that can check the settings on
// which Ferry's promises rest.
type Diagnoser interface {
	// Diagnose returns one finding for each check, passed ones included.
	// The error is for when nothing could be checked.
	Diagnose(ctx context.Context, outbox Meta) ([]Finding, error)
}

// A Finding is the result of one check.
type Finding struct {
	// Check is a short name, such as "durability".
	Check string `json:"check"`

	Severity Severity `json:"severity"`

	// Detail says what was found.
	Detail string `json:"detail"`

	// Remedy says how to mend it, unless the check passed.
	Remedy string `json:"remedy,omitempty"`
}

// Severity says how much a [Finding] matters.
type Severity string

const (
	// SeverityOK is a check that passed.
	SeverityOK Severity = "ok"

	// SeverityWarning is a risk, or a check that could not be made.
	SeverityWarning Severity = "warning"

	// SeverityProblem stops delivery or breaks a promise.
	SeverityProblem Severity = "problem"
)
