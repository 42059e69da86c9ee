package testkit

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Trip is one Kafka transaction of a relay, as its receipts show it.
type Trip struct {
	// ID is the transactional id.
	ID    string
	Lanes []int
}

// Trips gathers the records of a receipts topic by their token.
func Trips(receipts []*kgo.Record) map[string]Trip {
	trips := map[string]Trip{}
	for _, r := range receipts {
		if len(r.Value) > 1 { // the first byte is a version, and a barrier has no token
			token := string(r.Value[1:])
			trips[token] = Trip{string(r.Key), append(trips[token].Lanes, int(r.Partition))}
			slices.Sort(trips[token].Lanes)
		}
	}
	return trips
}
