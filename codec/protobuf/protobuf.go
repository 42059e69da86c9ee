package protobuf

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/ferry-outbox/ferry-go/codec"
)

// A Message is a pointer to the generated struct M.
type Message[M any] interface {
	*M
	proto.Message
}

// New returns the codec for the generated struct M, whose events are pointers:
// New[pb.Order]() is a codec.Codec[*pb.Order].
//
// Maps are written in a fixed order, so that one program gives equal messages
// equal bytes, as keys need.
func New[M any, P Message[M]]() codec.Codec[P] { return protoCodec[M, P]{} }

type protoCodec[M any, P Message[M]] struct{}

func (protoCodec[M, P]) ContentType() string { return "application/protobuf" }

func (protoCodec[M, P]) Append(dst []byte, v P) ([]byte, error) {
	if v == nil {
		return dst, errors.New("protobuf: the message is nil")
	}
	out, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, v)
	if err != nil {
		return dst, fmt.Errorf("protobuf: %w", err)
	}
	return out, nil
}

func (protoCodec[M, P]) Decode(data []byte) (P, error) {
	v := P(new(M))
	if err := proto.Unmarshal(data, v); err != nil {
		return nil, fmt.Errorf("protobuf: %w", err)
	}
	return v, nil
}
