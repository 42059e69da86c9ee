package jsonrt

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
)

// The functions here infer their types from a target. So generated code need
// not name them, which it cannot for another package's unexported types.

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Bool reads true or false.
func Bool[T ~bool](d *Decoder, v *T) {
	if d.Null() {
		return
	}
	switch value := d.next(); string(value) {
	case "true":
		*v = true
	case "false":
		*v = false
	default:
		d.mismatch(value, "true or false")
	}
}

// String reads a string, or the key of a map.
func String[T ~string](d *Decoder, v *T) {
	if text, ok := d.text(); ok {
		*v = T(text)
	}
}

// Int reads an integer.
func Int[T integer](d *Decoder, v *T) {
	if digits, ok := d.number(); ok {
		d.check(parseInt(digits, v))
	}
}

// IntKey reads the key of a map with integer keys.
func IntKey[T integer](d *Decoder, v *T) {
	if digits, ok := d.text(); ok {
		d.check(parseInt(digits, v))
	}
}

func parseInt[T integer](digits []byte, v *T) error {
	if signed := ^T(0) < 0; signed {
		if n, err := strconv.ParseInt(string(digits), 10, 64); err == nil && int64(T(n)) == n {
			*v = T(n)
			return nil
		}
	} else if n, err := strconv.ParseUint(string(digits), 10, 64); err == nil && uint64(T(n)) == n {
		*v = T(n)
		return nil
	}
	return fmt.Errorf("%.40q is not a whole number that fits %T", digits, *v)
}

// Float reads a number of 32 or 64 bits.
func Float[T ~float32 | ~float64](d *Decoder, v *T, bits int) {
	if digits, ok := d.number(); ok {
		*v = T(d.float(digits, bits))
	}
}

// Bytes reads a string of base64, and reports whether a string was there.
func Bytes[S ~[]B, B ~uint8](d *Decoder, v *S) bool {
	if d.peek() != '"' {
		return false
	}
	text, _ := d.text()
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	d.check(err)
	*v = make(S, len(data))
	for i, b := range data {
		(*v)[i] = B(b)
	}
	return true
}

// Alloc gives a nil pointer something to point to.
func Alloc[P ~*T, T any](p *P) {
	if *p == nil {
		*p = new(T)
	}
}

// Item returns the place of item i, which is at most one past the slice's end.
// What the place holds is kept, as encoding/json keeps it when a key repeats.
func Item[S ~[]E, E any](s *S, i int) *E {
	if i == len(*s) {
		*s = slices.Grow(*s, 1)[:i+1]
	}
	return &(*s)[i]
}

// Trim ends a slice after n items. The result is not nil.
func Trim[S ~[]E, E any](s *S, n int) {
	if n == 0 {
		*s = S{}
	}
	*s = (*s)[:n]
}

// ZeroFrom clears the items of an array from index n on, if it has any.
func ZeroFrom[E any](items []E, n int) { clear(items[min(n, len(items)):]) }

// AllocMap makes a nil map empty.
func AllocMap[M ~map[K]V, K comparable, V any](m *M) {
	if *m == nil {
		*m = M{}
	}
}

// Entry returns a zero key and a zero value for a map.
func Entry[M ~map[K]V, K comparable, V any](M) (key K, value V) { return key, value }
