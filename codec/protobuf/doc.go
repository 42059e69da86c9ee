// Package protobuf encodes events as Protocol Buffers.
//
// [New] makes the codec for a message type that protoc-gen-go generated. For
// Schema Registry framing, use package registry instead.
package protobuf
