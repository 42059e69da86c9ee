package protobuf_test

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ferry-outbox/ferry-go/codec/protobuf"
)

func Example() {
	c := protobuf.New[wrapperspb.StringValue]()
	data, _ := c.Append(nil, wrapperspb.String("o-1"))
	value, _ := c.Decode(data)
	fmt.Printf("%x %s\n", data, value.GetValue())
	// Output: 0a036f2d31 o-1
}

func TestEqualMessagesGetEqualBytes(t *testing.T) {
	msg := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for i := range 50 {
		msg.Fields[strconv.Itoa(i)] = structpb.NewNumberValue(float64(i))
	}
	c := protobuf.New[structpb.Struct]()
	first, _ := c.Append([]byte("x"), msg)
	second, _ := c.Append([]byte("x"), msg)
	if !bytes.Equal(first, second) {
		t.Error("the map's order changed")
	}
	if got, err := c.Decode(first[1:]); err != nil || !proto.Equal(got, msg) {
		t.Errorf("decoded %v, %v", got, err)
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	c := protobuf.New[wrapperspb.StringValue]()
	for _, msg := range []*wrapperspb.StringValue{nil, wrapperspb.String("\xff")} {
		if got, err := c.Append([]byte("x"), msg); err == nil || string(got) != "x" {
			t.Errorf("Append(%v) = %q, %v", msg, got, err)
		}
	}
	if _, err := c.Decode([]byte{0x0a, 0x05, 'a'}); err == nil {
		t.Error("a cut message was decoded")
	}
}
