package registry

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ferry-outbox/ferry-go/codec"
)

var wire sr.ConfluentHeader

// framed puts a header before the bytes of another codec.
type framed[T any] struct {
	header []byte // nil if the codec only decodes
	body   codec.Codec[T]
	decode func(id int, data []byte) (T, error)
}

func header(id int, index []int) []byte {
	if id == 0 {
		return nil
	}
	h, _ := wire.AppendEncode(nil, id, index) // documented never to fail
	return h
}

// ContentType is empty, because framed bytes are not of the body's media type.
func (framed[T]) ContentType() string { return "" }

func (f framed[T]) Append(dst []byte, v T) ([]byte, error) {
	if f.header == nil {
		return dst, errors.New("registry: a DecodeOnly codec cannot encode")
	}
	out, err := f.body.Append(append(dst, f.header...), v)
	if err != nil {
		return dst, fmt.Errorf("registry: %w", err)
	}
	return out, nil
}

func (f framed[T]) Decode(data []byte) (T, error) {
	var zero T
	id, rest, err := wire.DecodeID(data)
	if err != nil {
		return zero, fmt.Errorf("registry: the value does not start with a zero byte and a schema id: %w", err)
	}
	v, err := f.decode(id, rest)
	if err != nil {
		return zero, fmt.Errorf("registry: %w", err)
	}
	return v, nil
}

// built finishes a constructor.
func built[T any](f framed[T], err error) (codec.Codec[T], error) {
	if err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	return f, nil
}
