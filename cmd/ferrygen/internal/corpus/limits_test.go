package corpus

import (
	"math"
	"net/netip"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
)

const maxDepth = 10_000

func chain(levels int) (tree Tree) {
	for range levels - 1 {
		tree = Tree{Next: new(tree)}
	}
	return tree
}

func TestNestingPastTheLimitIsRefused(t *testing.T) {
	deepest, err := TreeCodec().Append(nil, chain(maxDepth))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := TreeCodec().Decode(deepest); err != nil {
		t.Errorf("decoding %d levels: %v", maxDepth, err)
	}
	if _, err := TreeCodec().Append(nil, chain(maxDepth+1)); err == nil || !strings.Contains(err.Error(), "10000 levels") || len(err.Error()) > 300 {
		t.Errorf("encoding one level more: %.400v", err)
	}
	if _, err := TreeCodec().Decode([]byte(`{"next":` + string(deepest) + `}`)); err == nil || !strings.Contains(err.Error(), "depth") {
		t.Errorf("decoding one level more: %v", err)
	}
}

func TestCyclesAreRefused(t *testing.T) {
	tree := &Tree{Named: map[string]Tree{}}
	tree.Next = tree
	tree.Named["a"], tree.Named["b"] = *tree, *tree
	_, treeErr := TreeCodec().Append(nil, *tree)

	list := make([]any, 2)
	list[0], list[1] = list, list
	_, listErr := ScalarsCodec().Append(nil, Scalars{Any: list})

	for _, err := range []error{treeErr, listErr} {
		if err == nil || !strings.Contains(err.Error(), "cyclic") {
			t.Errorf("got %.400v", err)
		}
	}
}

func TestErrorsNameTheField(t *testing.T) {
	_, decodeErr := OrderCodec().Decode([]byte(`{"lines":[{},{"sku":"a,[","quantity":"two"}]}`))
	_, encodeErr := ScalarsCodec().Append(nil, Scalars{Any: map[string]any{"k": []any{1, math.NaN()}}})
	for want, err := range map[string]error{
		`json: field "lines[1].quantity": want a number, found a string`: decodeErr,
		`json: field "Any.k[1]": JSON has no number NaN`:                 encodeErr,
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func wantKey[T any](t *testing.T, route ferry.Route[T], v T, want *string) {
	t.Helper()
	got, err := route.KeyBytes(v)
	if err != nil || (got == nil) != (want == nil) || want != nil && string(got) != *want {
		t.Errorf("the key of %#v is %#v (%v)", v, got, err)
	}
}

func TestKeysComeFromTheirFields(t *testing.T) {
	wantKey(t, ScalarsRoute(), Scalars{I8: -7}, new("-7"))
	wantKey(t, HooksRoute(), Hooks{Addr: netip.IPv6Loopback()}, new("::1"))
	wantKey(t, TagsRoute(), Tags{Ptr: new(Word(""))}, new(""))
	wantKey(t, TagsRoute(), Tags{}, nil)
	wantKey(t, EmbedsRoute(), Embeds{Extra: &Extra{Ref: 9}}, new("9"))
	wantKey(t, EmbedsRoute(), Embeds{}, nil)
	wantKey(t, PointerRoute(), &Line{SKU: "s"}, new("s"))
	wantKey(t, PointerRoute(), nil, nil)
}
