// Package avrox holds what the plain and the framed Avro codecs share.
package avrox

import (
	"fmt"

	"github.com/twmb/avro"
)

// Parse compiles a schema, which may use the named types in cache.
// The schema of an empty text is inferred from T.
func Parse[T any](cache *avro.SchemaCache, text string) (*avro.Schema, error) {
	if text == "" {
		return avro.SchemaFor[T]()
	}
	return cache.Parse(text)
}

// Codec is the codec for one schema.
type Codec[T any] struct{ Schema *avro.Schema }

// ContentType implements codec.Codec.
func (Codec[T]) ContentType() string { return "application/avro" }

// Append implements codec.Codec.
func (c Codec[T]) Append(dst []byte, v T) ([]byte, error) {
	out, err := c.Schema.AppendEncode(dst, &v)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Decode implements codec.Codec.
func (c Codec[T]) Decode(data []byte) (T, error) {
	var v, zero T
	rest, err := c.Schema.Decode(data, &v)
	if err != nil {
		return zero, err
	}
	if len(rest) > 0 {
		return zero, fmt.Errorf("avro: %d bytes follow the value; was it written with another schema?", len(rest))
	}
	return v, nil
}
