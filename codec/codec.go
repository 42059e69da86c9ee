package codec

import (
	"bytes"
	"encoding/json"
	"errors"
)

// A Codec turns values of type T into bytes and back.
// It must be safe for concurrent use.
type Codec[T any] interface {
	// ContentType is the media type of the encoding, such as
	// "application/json". It may be empty.
	ContentType() string

	// Append encodes v onto dst and returns the longer slice.
	Append(dst []byte, v T) ([]byte, error)

	// Decode reads one value. It does not keep data.
	Decode(data []byte) (T, error)
}

// ErrUnavailable marks a failure that says nothing about the data: something
// that the codec depends on, such as a schema registry, did not answer.
// Consumers try such a record again instead of calling it undecodable.
var ErrUnavailable = errors.New("codec unavailable")

// JSON returns the codec that uses [encoding/json].
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

func (jsonCodec[T]) ContentType() string { return "application/json" }

func (jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return dst, err
	}
	if dst == nil {
		return data, nil
	}
	return append(dst, data...), nil
}

func (jsonCodec[T]) Decode(data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v)
	return v, err
}

// Bytes returns the codec for values that are already encoded.
// It has no content type.
func Bytes() Codec[[]byte] { return bytesCodec{} }

type bytesCodec struct{}

func (bytesCodec) ContentType() string                  { return "" }
func (bytesCodec) Append(dst, v []byte) ([]byte, error) { return append(dst, v...), nil }
func (bytesCodec) Decode(data []byte) ([]byte, error)   { return bytes.Clone(data), nil }
