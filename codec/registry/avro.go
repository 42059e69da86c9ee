package registry

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/codec/internal/avrox"
)

// fetchTimeout bounds the calls of one Decode, which has no context.
const fetchTimeout = 10 * time.Second

// Avro returns the framed codec for a schema in Avro's JSON notation. If that
// is empty, the schema is inferred from the struct T.
//
// A value that was written with another schema is read by Avro's rules of
// resolution, so fields may be added, dropped and widened.
func Avro[T any](ctx context.Context, client *sr.Client, schema string, cfg Config) (codec.Codec[T], error) {
	return built(frameAvro[T](ctx, client, schema, cfg))
}

func frameAvro[T any](ctx context.Context, client *sr.Client, text string, cfg Config) (f framed[T], err error) {
	if err := cfg.check(client); err != nil {
		return f, err
	}
	named, err := namedTypes(ctx, client, cfg.References)
	if err != nil {
		return f, err
	}
	own, err := avrox.Parse[T](named, text)
	if err != nil {
		return f, fmt.Errorf("parse the Avro schema: %w", err)
	}
	if text == "" {
		text = own.String()
	}
	id, err := cfg.resolve(ctx, client, recordName(own), sr.Schema{Type: sr.TypeAvro, Schema: text, References: cfg.References})
	if err != nil {
		return f, err
	}
	if cfg.ID != 0 && client != nil {
		pinned, err := fetchAvro(ctx, client, id)
		if err != nil {
			return f, err
		}
		if !bytes.Equal(pinned.Canonical(), own.Canonical()) {
			return f, fmt.Errorf("pinned schema %d is not the codec's, so readers would misread its values", id)
		}
	}
	body, reader := avrox.Codec[T]{Schema: own}, &avroReader[T]{client: client, own: own}
	if id != 0 {
		reader.byID.Store(id, body)
	}
	return framed[T]{header(id, nil), body, reader.decode}, nil
}

func recordName(schema *avro.Schema) string {
	root := schema.Root()
	if root.Namespace == "" || strings.Contains(root.Name, ".") {
		return root.Name
	}
	return root.Namespace + "." + root.Name
}

// avroReader keeps a decoder for each writer's schema that it has met.
type avroReader[T any] struct {
	client *sr.Client
	own    *avro.Schema
	byID   sync.Map // int to avrox.Codec[T]
}

func (r *avroReader[T]) decode(id int, data []byte) (T, error) {
	if known, ok := r.byID.Load(id); ok {
		return known.(avrox.Codec[T]).Decode(data)
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	var zero T
	writer, err := fetchAvro(ctx, r.client, id)
	if err != nil {
		return zero, err
	}
	resolved, err := avro.Resolve(writer, r.own)
	if err != nil {
		return zero, fmt.Errorf("schema %d does not fit the codec's: %w", id, err)
	}
	decoder := avrox.Codec[T]{Schema: resolved}
	r.byID.Store(id, decoder)
	return decoder.Decode(data)
}

func fetchAvro(ctx context.Context, client *sr.Client, id int) (*avro.Schema, error) {
	schema, err := fetch(ctx, client, id, sr.TypeAvro)
	if err != nil {
		return nil, err
	}
	named, err := namedTypes(ctx, client, schema.References)
	if err != nil {
		return nil, err
	}
	parsed, err := named.Parse(schema.Schema)
	if err != nil {
		return nil, fmt.Errorf("parse schema %d: %w", id, err)
	}
	return parsed, nil
}

// namedTypes fetches referenced schemas, each after those that it refers to.
func namedTypes(ctx context.Context, client *sr.Client, refs []sr.SchemaReference) (*avro.SchemaCache, error) {
	cache, seen := new(avro.SchemaCache), map[sr.SubjectVersion]bool{}
	var load func([]sr.SchemaReference) error
	load = func(refs []sr.SchemaReference) error {
		for _, ref := range refs {
			at := sr.SubjectVersion{Subject: ref.Subject, Version: ref.Version}
			if seen[at] {
				continue
			}
			seen[at] = true
			if client == nil {
				return fmt.Errorf("reference %q needs a client", ref.Name)
			}
			// A version that was deleted softly still describes old records.
			found, err := client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
			if err != nil {
				return fmt.Errorf("fetch reference %q: %w", ref.Name, classify(err))
			}
			if err := load(found.References); err != nil {
				return err
			}
			if _, err := cache.Parse(found.Schema.Schema); err != nil {
				return fmt.Errorf("parse reference %q: %w", ref.Name, err)
			}
		}
		return nil
	}
	return cache, load(refs)
}
