// Package codec defines how events become bytes.
//
// [JSON] and [Bytes] need only the standard library. Formats with
// dependencies live in subpackages, and ferrygen writes JSON codecs that use
// no reflection. Any type with the three methods of [Codec] works too.
package codec
