package faultproxy

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Every frame starts with its size. A request goes on with its key, version and
// correlation id, and a reply with the correlation id alone.
const (
	requestHeaderSize = 4 + 2 + 2 + 4
	replyHeaderSize   = 4 + 4
	maxFrameSize      = 128 << 20
)

func readFrame(r io.Reader, headerSize int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := len(prefix) + int(binary.BigEndian.Uint32(prefix[:]))
	if size < headerSize || size > maxFrameSize {
		return nil, fmt.Errorf("faultproxy: no Kafka frame has %d bytes", size)
	}
	frame := make([]byte, size)
	copy(frame, prefix[:])
	_, err := io.ReadFull(r, frame[len(prefix):])
	return frame, err
}

func requestHeader(frame []byte) (key kmsg.Key, version int16, id int32) {
	r := kbin.Reader{Src: frame[4:]}
	return kmsg.Key(r.Int16()), r.Int16(), r.Int32()
}

func decodeRequest(frame []byte) (kmsg.Request, error) {
	key, version, _ := requestHeader(frame)
	request := key.Request()
	if request == nil {
		return nil, fmt.Errorf("faultproxy: unknown request key %d", key)
	}
	request.SetVersion(version)
	r := kbin.Reader{Src: frame[requestHeaderSize:]}
	if r.NullableString(); request.IsFlexible() { // the client's id, and then tags
		kmsg.SkipTags(&r)
	}
	return request, request.ReadFrom(r.Src)
}

func replyID(frame []byte) int32 { return int32(binary.BigEndian.Uint32(frame[4:])) }

func decodeReply(frame []byte, to request) (kmsg.Response, error) {
	reply := to.key.Response()
	if reply == nil {
		return nil, fmt.Errorf("faultproxy: unknown request key %d", to.key)
	}
	reply.SetVersion(to.version)
	r := kbin.Reader{Src: frame[replyHeaderSize:]}
	if hasTaggedHeader(reply) {
		kmsg.SkipTags(&r)
	}
	if err := reply.ReadFrom(r.Src); err != nil {
		return nil, err
	}
	return reply, nil
}

func encodeReply(id int32, reply kmsg.Response) []byte {
	frame := kbin.AppendInt32(make([]byte, 4), id)
	if hasTaggedHeader(reply) {
		frame = append(frame, 0)
	}
	frame = reply.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func hasTaggedHeader(reply kmsg.Response) bool {
	return reply.IsFlexible() && reply.Key() != kmsg.ApiVersions.Int16()
}
