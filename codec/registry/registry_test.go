package registry_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/codec/registry"
)

const (
	orderV1   = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"string"}]}`
	orderV2   = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"cents","type":"long","default":5},{"name":"id","type":"string"}]}`
	orderJSON = `{"title":"shop.Order","type":"object"}`
)

func start(t *testing.T, opts ...srfake.Option) (*srfake.Registry, *sr.Client) {
	server := srfake.New(opts...)
	t.Cleanup(server.Close)
	return server, must(sr.NewClient(sr.URLs(server.URL())))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestStrategiesNameTheSubject(t *testing.T) {
	for subject, cfg := range map[string]registry.Config{
		"orders-value":  {Topic: "orders"},
		"orders-key":    {Topic: "orders", Key: true},
		"RECORD":        {Strategy: registry.RecordName},
		"orders-RECORD": {Topic: "orders", Strategy: registry.TopicRecordName},
		"own":           {Subject: "own"},
	} {
		check := func(record string, build func(*sr.Client) error) {
			server, client := start(t)
			want := strings.ReplaceAll(subject, "RECORD", record)
			if err := build(client); err != nil || !server.SubjectExists(want) {
				t.Errorf("%+v did not register %q: %v", cfg, want, err)
			}
		}
		check("shop.Order", func(c *sr.Client) error {
			_, err := registry.Avro[Order](t.Context(), c, orderV1, cfg)
			return err
		})
		check("shop.Order", func(c *sr.Client) error {
			_, err := registry.JSON(t.Context(), c, codec.JSON[Order](), orderJSON, cfg)
			return err
		})
		check("google.protobuf.StringValue", func(c *sr.Client) error {
			_, err := registry.Protobuf[wrapperspb.StringValue](t.Context(), c, "", cfg)
			return err
		})
	}
}

func TestValuesHaveConfluentsFraming(t *testing.T) {
	pin := registry.Config{ID: 258}
	const id = "\x00\x00\x00\x01\x02"

	json := must(registry.JSON(t.Context(), nil, codec.JSON[int](), "", pin))
	if got := must(json.Append([]byte("x"), 7)); string(got) != "x"+id+"7" || must(json.Decode(got[1:])) != 7 {
		t.Errorf("JSON: %q", got)
	}
	first := must(registry.Protobuf[wrapperspb.DoubleValue](t.Context(), nil, "", pin))
	if got := must(first.Append(nil, wrapperspb.Double(0))); string(got) != id+"\x00" || must(first.Decode(got)) == nil {
		t.Errorf("a file's first message: %q", got)
	}
	// ReservedRange is message 1 inside message 2; the varints are zigzag.
	nested := must(registry.Protobuf[descriptorpb.DescriptorProto_ReservedRange](t.Context(), nil, "", pin))
	got := must(nested.Append(nil, &descriptorpb.DescriptorProto_ReservedRange{Start: new(int32(3))}))
	if string(got) != id+"\x04\x04\x02"+"\x08\x03" || must(nested.Decode(got)).GetStart() != 3 {
		t.Errorf("a nested message: %q", got)
	}
	for _, bad := range []string{string(got), "", "{}", id, id + "\x01", id + "\xfe\xff\xff\xff\x0f"} {
		if _, err := first.Decode([]byte(bad)); err == nil || errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("Decode(%q): %v", bad, err)
		}
	}
}

func TestOnlyANewWritersSchemaNeedsTheRegistry(t *testing.T) {
	server, client := start(t)
	v1 := must(registry.Avro[Order](t.Context(), client, orderV1, registry.Config{Topic: "orders"}))
	v2 := must(registry.Avro[Order](t.Context(), client, orderV2, registry.Config{Topic: "orders"}))
	var status atomic.Int32
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		code := int(status.Load())
		if code != 0 {
			http.Error(w, "no", code)
		}
		return code != 0
	})

	status.Store(http.StatusServiceUnavailable)
	old := must(v1.Append(nil, Order{ID: "a"}))
	for _, code := range []int32{503, 429, 401, 404} {
		status.Store(code)
		if _, err := v2.Decode(old); !errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("status %d: %v", code, err)
		}
	}
	status.Store(0)
	if _, err := v2.Decode([]byte("\x00\x00\x00\x00\x63")); err == nil || errors.Is(err, codec.ErrUnavailable) {
		t.Errorf("an id that the registry never gave: %v", err)
	}
	must(v2.Decode(old))
	server.Close()
	if got, err := v2.Decode(old); got != (Order{ID: "a", Cents: 5}) {
		t.Errorf("decoded %v, %v", got, err)
	}
	if _, err := v1.Decode(must(v2.Append(nil, Order{}))); !errors.Is(err, codec.ErrUnavailable) {
		t.Errorf("with the registry gone: %v", err)
	}
}

func TestAvroFollowsReferences(t *testing.T) {
	type invoice struct {
		Order Order `avro:"order"`
	}
	_, client := start(t)
	must(registry.Avro[Order](t.Context(), client, orderV2, registry.Config{Subject: "order"}))
	const schema = `{"type":"record","name":"Invoice","fields":[{"name":"order","type":"shop.Order"}]}`
	refs := []sr.SchemaReference{{Name: "shop.Order", Subject: "order", Version: 1}}
	writer := must(registry.Avro[invoice](t.Context(), client, schema, registry.Config{Topic: "invoices", References: refs}))
	reader := must(registry.Avro[invoice](t.Context(), client, schema, registry.Config{Mode: registry.DecodeOnly, References: refs}))
	want := invoice{Order{"a", 2}}
	if got, err := reader.Decode(must(writer.Append(nil, want))); got != want {
		t.Errorf("decoded %v, %v", got, err)
	}
	if _, err := reader.Append(nil, want); err == nil {
		t.Error("a DecodeOnly codec encoded")
	}
}

func TestLookupAndPinsNeverRegister(t *testing.T) {
	server, client := start(t)
	lookup := registry.Config{Topic: "orders", Mode: registry.Lookup}
	if _, err := registry.Avro[Order](t.Context(), client, orderV1, lookup); err == nil || server.SubjectExists("orders-value") {
		t.Fatalf("an unknown schema: %v", err)
	}
	server.SeedSchema("orders-value", 1, 9, sr.Schema{Schema: orderV1})
	for _, cfg := range []registry.Config{lookup, {ID: 9}} {
		c := must(registry.Avro[Order](t.Context(), client, orderV1, cfg))
		if got := must(c.Append(nil, Order{})); got[4] != 9 {
			t.Errorf("%+v wrote %q", cfg, got)
		}
	}
	if _, err := registry.Avro[Order](t.Context(), client, orderV2, registry.Config{ID: 9}); err == nil {
		t.Error("another schema's id was pinned")
	}
	if _, err := registry.JSON(t.Context(), client, codec.JSON[Order](), "", registry.Config{ID: 9}); err == nil {
		t.Error("an Avro schema's id was pinned for JSON")
	}
}

func TestCredentialsAreSent(t *testing.T) {
	for header, auth := range map[string]sr.ClientOpt{"Basic dTpw": sr.BasicAuth("u", "p"), "Bearer t": sr.BearerToken("t")} {
		server, anonymous := start(t, srfake.WithAuth(header))
		if _, err := registry.Avro[Order](t.Context(), anonymous, "", registry.Config{Topic: "t"}); err == nil {
			t.Errorf("%s was not needed", header)
		}
		client := must(sr.NewClient(sr.URLs(server.URL()), auth))
		if _, err := registry.Avro[Order](t.Context(), client, "", registry.Config{Topic: "t"}); err != nil {
			t.Errorf("%s: %v", header, err)
		}
	}
}

func TestBadConfigsNameTheCause(t *testing.T) {
	_, client := start(t)
	for want, cfg := range map[string]registry.Config{
		"Config.Topic": {},
		"record name":  {Strategy: registry.RecordName},
		"out of range": {ID: -1},
		"mode":         {Mode: 9},
		"strategy":     {Strategy: 9},
	} {
		if _, err := registry.Avro[string](t.Context(), client, `"string"`, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", cfg, err, want)
		}
	}
	if _, err := registry.Avro[Order](t.Context(), nil, "", registry.Config{Topic: "t"}); err == nil {
		t.Error("no client and no pin was accepted")
	}
	if _, err := registry.JSON[Order](t.Context(), nil, nil, "", registry.Config{ID: 1}); err == nil {
		t.Error("no codec was accepted")
	}
}
