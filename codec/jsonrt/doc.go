// Package jsonrt is the run-time half of the JSON codecs that ferrygen writes.
// It is for generated code; applications have no reason to import it.
//
// An [Encoder] writes the bytes that [encoding/json.Marshal] would, and a
// [Decoder] accepts what [encoding/json.Unmarshal] would. Both keep their first
// error, which names the field, and report it from Finish. Both refuse arrays
// and objects nested more than 10,000 deep.
package jsonrt
