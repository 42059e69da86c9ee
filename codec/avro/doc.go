// Package avro encodes events in Avro's binary form, with
// [github.com/twmb/avro], whose struct tags apply.
//
// [New] makes the codec for one schema. The bytes do not name their schema, so
// writer and reader must have the same one. Use package registry for schemas
// that change.
package avro
