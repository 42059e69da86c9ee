package gen

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestASnapshotIsReadByItsByteOrderMark(t *testing.T) {
	snapshot, err := os.ReadFile("../../testdata/golden/shopschema/snapshot.json")
	if err != nil {
		t.Fatal(err)
	}
	read := func(mark unicode.BOMPolicy) (*run, error) {
		r := &run{Options: Options{Outbox: "shop"}, output: output{root: t.TempDir()}}
		path := r.path(r.snapshotName())
		wide, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().Bytes(snapshot)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, wide, 0o600)); err != nil {
			t.Fatal(err)
		}
		return r, r.readSnapshot()
	}
	if r, err := read(unicode.UseBOM); err != nil || r.old == nil || r.old.Outbox != "shop" {
		t.Errorf("with a mark: got %+v, %v", r.old, err)
	}
	if _, err := read(unicode.IgnoreBOM); err == nil || !strings.Contains(err.Error(), "snapshot.json:1: the text has NUL bytes") {
		t.Errorf("with no mark: got %v", err)
	}
}
