package corpus

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ferry-outbox/ferry-go/codec"
)

// A subject is a generated codec with its type taken off.
type subject struct {
	outbox, name string
	typ          reflect.Type
	encode       func(dst []byte, v any) ([]byte, error)
	decode       func(data []byte) (any, error)
}

func subjectOf[T any](outbox, name string, c codec.Codec[T]) subject {
	return subject{outbox, name, reflect.TypeFor[T](),
		func(dst []byte, v any) ([]byte, error) { return c.Append(dst, v.(T)) },
		func(data []byte) (any, error) { return c.Decode(data) },
	}
}

var subjects = []subject{
	subjectOf("plain", OrderEventType, OrderCodec()),
	subjectOf("plain", ScalarsEventType, ScalarsCodec()),
	subjectOf("rules", TagsEventType, TagsCodec()),
	subjectOf("rules", NestedEventType, NestedCodec()),
	subjectOf("rules", TreeEventType, TreeCodec()),
	subjectOf("rules", EmbedsEventType, EmbedsCodec()),
	subjectOf("rules", PointerEventType, PointerCodec()),
	subjectOf("rules", HooksEventType, HooksCodec()),
	subjectOf("rules", MomentEventType, MomentCodec()),
}

func (s subject) random(c chooser) any {
	v := reflect.New(s.typ).Elem()
	c.fill(v, 4)
	return v.Interface()
}

// payload returns the encoding of a random value that has one.
func (s subject) payload(c chooser) []byte {
	for {
		if data, err := s.encode(nil, s.random(c)); err == nil {
			return data
		}
	}
}

func (s subject) agreeOnEncoding(t *testing.T, v any) (accepted bool) {
	t.Helper()
	const prefix = "kept["
	want, wantErr := json.Marshal(v)
	got, err := s.encode([]byte(prefix), v)
	if (err == nil) != (wantErr == nil) || string(got) != prefix+string(want) {
		t.Fatalf("%s: encoding %#v\n got %s (%v)\nwant %s%s (%v)", s.name, v, got, err, prefix, want, wantErr)
	}
	return err == nil
}

func (s subject) agreeOnDecoding(t *testing.T, data []byte) (accepted bool) {
	t.Helper()
	want := reflect.New(s.typ)
	wantErr := json.Unmarshal(data, want.Interface())
	scratch := bytes.Clone(data)
	got, err := s.decode(scratch)
	if !bytes.Equal(scratch, data) {
		t.Fatalf("%s: decoding changed its input %q", s.name, data)
	}
	clear(scratch) // shows a result that shares its input's memory
	if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want.Elem().Interface()) {
		t.Fatalf("%s: decoding %s\n got %#v (%v)\nwant %#v (%v)", s.name, data, got, err, want.Elem(), wantErr)
	}
	if err == nil {
		s.agreeOnEncoding(t, got)
	}
	return err == nil
}

const rounds = 150

// forEach runs a seeded property for every subject, and returns how often it said no.
func forEach(t *testing.T, property func(*testing.T, subject, chooser) bool) (refused int) {
	for i, s := range subjects {
		t.Run(s.name, func(t *testing.T) {
			c, accepted := newChooser(uint64(i)), 0
			for range rounds {
				if property(t, s, c) {
					accepted++
				}
			}
			if refused += rounds - accepted; accepted < rounds/10 {
				t.Errorf("only %d of %d cases were accepted, which proves little", accepted, rounds)
			}
		})
	}
	return refused
}

func TestEncodingAgreesWithEncodingJSON(t *testing.T) {
	if forEach(t, func(t *testing.T, s subject, c chooser) bool { return s.agreeOnEncoding(t, s.random(c)) }) == 0 {
		t.Error("no value was one that JSON cannot express")
	}
}

func TestDecodingAgreesWithEncodingJSON(t *testing.T) {
	refused := forEach(t, func(t *testing.T, s subject, c chooser) bool {
		data := s.payload(c)
		s.agreeOnDecoding(t, data)
		return s.agreeOnDecoding(t, c.damage(data, s.payload(c)))
	})
	if refused == 0 {
		t.Error("no document was one that must be refused")
	}
}

// Each odd value goes to each field, which chance alone would not manage.
func TestEveryFieldAgreesOnOddValues(t *testing.T) {
	for _, s := range subjects {
		c, names := newChooser(1), map[string]json.RawMessage{}
		for range 20 {
			_ = json.Unmarshal(s.payload(c), &names) // not every payload is an object
		}
		for _, value := range oddValues {
			s.agreeOnDecoding(t, []byte(value))
			for name, first := range names {
				s.agreeOnDecoding(t, []byte(`{"`+name+`":`+value+`}`))
				s.agreeOnDecoding(t, []byte(`{"`+name+`":`+string(first)+`,"`+name+`":`+value+`}`))
			}
		}
	}
}

func FuzzCodecsAgreeWithEncodingJSON(f *testing.F) {
	for i, s := range subjects {
		for seed := range uint64(4) {
			f.Add(uint8(i), seed, s.payload(newChooser(seed)))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, seed uint64, data []byte) {
		s := subjects[int(which)%len(subjects)]
		s.agreeOnDecoding(t, data)
		s.agreeOnEncoding(t, s.random(newChooser(seed)))
	})
}

func (s subject) schemas(t *testing.T) []*jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	var all []*jsonschema.Schema
	for _, place := range []string{s.name + ".schema.json", "asyncapi.json#/components/messages/" + s.name + "/payload"} {
		schema, err := compiler.Compile(s.outbox + "schema/" + place)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, schema)
	}
	return all
}

func validate(t *testing.T, schema *jsonschema.Schema, data []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

func TestSchemasAcceptRealPayloads(t *testing.T) {
	for _, s := range subjects {
		c := newChooser(2)
		for _, schema := range s.schemas(t) {
			for range 100 {
				data := s.payload(c)
				if err := validate(t, schema, data); err != nil {
					t.Fatalf("%s: %v", data, err)
				}
			}
		}
	}
}

func TestSchemasRefuseOtherPayloads(t *testing.T) {
	good, err := OrderCodec().Append(nil, order)
	if err != nil {
		t.Fatal(err)
	}
	for _, schema := range subjects[0].schemas(t) {
		for _, change := range [][2]string{
			{`"paid":true,`, ``}, {`"paid":true`, `"paid":null`}, {`"quantity":2`, `"quantity":2.5`}, {`"tags":[`, `"tags":[1,`},
		} {
			if bad := bytes.Replace(good, []byte(change[0]), []byte(change[1]), 1); validate(t, schema, bad) == nil {
				t.Errorf("%s accepts %s", schema.Location, bad)
			}
		}
	}
}
