package main

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestBalancesAreExactUnderKills(t *testing.T) { checkBalances(t, 3, 3*time.Minute) }

func TestLongBalancesAreExactUnderKills(t *testing.T) {
	testkit.Long(t)
	checkBalances(t, 50, 20*time.Minute)
}

func checkBalances(t *testing.T, kills int, patience time.Duration) {
	testkit.PostgresURL(t)
	testkit.Brokers(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r, err := run(ctx, kills, t.Output())
	testkit.Must(t, err)
	if r.kills != int64(kills*len(instances)) || r.resent == 0 || r.warm == 0 || r.repeats == 0 || r.postings == 0 {
		t.Errorf("the run proves too little: %+v", r)
	}
}
