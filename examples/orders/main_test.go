package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestPendingEventsOutliveTheUpgrade(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), testkit.PostgresURL(t), strings.Join(testkit.Brokers(t), ","), &out); err != nil {
		t.Fatalf("%v\n%s", err, out.String())
	}
	lines := strings.Split(out.String(), "\n")
	for _, want := range []string{
		`Ada's unsent orders, by SQL: ["o-1 in NULL" "o-2 in CHF" "o-3 in NULL"]`,
		"Consumed: o-1 placed in EUR", "Consumed: o-1 shipped by post", "Consumed: o-2 placed in CHF", "Consumed: o-3 placed in EUR",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("want %q in:\n%s", want, out.String())
		}
	}
	if slices.Index(lines, "Consumed: o-1 shipped by post") < slices.Index(lines, "Consumed: o-1 placed in EUR") {
		t.Errorf("o-1 was shipped before it was placed:\n%s", out.String())
	}
}

func TestBothReleasesShareTheFirstMigration(t *testing.T) {
	var texts []string
	for _, release := range []string{"previous", "events"} {
		text, err := os.ReadFile(release + "/orderspg/migrations/0001_create.sql")
		testkit.Must(t, err)
		texts = append(texts, string(text))
	}
	if texts[0] != texts[1] {
		t.Error("package previous is not where package events came from")
	}
}
