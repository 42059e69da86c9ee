package jsonrt_test

import (
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/codec/jsonrt"
)

// The Encoder and the Decoder are tested through generated code, in cmd/ferrygen/internal/corpus.

func TestARowHoldsOnlyWhatADatabaseAccepts(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, tt := range []struct{ sqlType, value, want string }{
		{"text", `"a\u0000b"`, "\"a\ufffdb\""},
		{"text", `null`, ""},
		{"jsonb", `{"\u0000":["\udc00","\\u0000"]}`, "{\"\ufffd\":[\"\ufffd\",\"\\\\u0000\"]}"},
		{"jsonb", `{"a":`, ""},
		{"jsonb", nested(64), nested(64)},
		{"jsonb", nested(65), ""},
		{"jsonb", `[true,1e308]`, `[true,1e308]`},
		{"jsonb", `[1e309]`, ""},
		{"numeric", `0e-401`, ""},
		{"numeric", "0." + strings.Repeat("1", 400), ""},
		{"timestamptz", `"2026-01-02T23:00:00.000001999+23:00"`, `"2026-01-02T00:00:00.000001Z"`},
		{"timestamptz", `"0001-01-01T00:00:00+01:00"`, ""},
		{"timestamptz", `"9999-12-31T23:00:00-01:00"`, ""},
		{"bytea", `"AP8="`, `"\\x00ff"`},
	} {
		var row jsonrt.Row
		row.Value.JSON([]byte(tt.value), nil)
		row.Put("c", tt.sqlType)
		row.Value.Int(1)
		row.Put("next", "bigint")
		want := `{"next":1}`
		if tt.want != "" {
			want = `{"c":` + tt.want + `,"next":1}`
		}
		if got := string(row.Finish()); got != want {
			t.Errorf("%s %.40s: got %.200s, want %.200s", tt.sqlType, tt.value, got, want)
		}
	}
}

func TestARowOverOneMiBIsEmpty(t *testing.T) {
	for size, want := range map[int]int{1 << 20: 1 << 20, 1<<20 + 1: len("{}")} {
		var row jsonrt.Row
		row.Value.String(strings.Repeat("x", size-len(`{"c":""}`)))
		row.Put("c", "text")
		if got := len(row.Finish()); got != want {
			t.Errorf("a row of %d bytes has %d, want %d", size, got, want)
		}
	}
}
