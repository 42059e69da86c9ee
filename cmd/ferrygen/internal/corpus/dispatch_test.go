package corpus

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestDispatcherWarnsOnlyOfUnknownTypes(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for _, eventType := range []string{ScalarsEventType, "FromTheFuture"} {
		if err := (PlainHandlers{}).Handler()(t.Context(), ferry.Message{Type: eventType}); err != nil {
			t.Fatal(err)
		}
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "FromTheFuture") {
		t.Errorf("the log has %q", got)
	}
}
