package postgres_test

import "testing"

func TestEveryQueryModeWorks(t *testing.T) {
	for _, mode := range queryModes {
		t.Run(mode.String(), func(t *testing.T) {
			newOutbox(t, queryMode(mode), setting("default_transaction_isolation", "serializable")).tour()
		})
	}
}
