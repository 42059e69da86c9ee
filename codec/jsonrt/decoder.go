package jsonrt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// A Decoder reads one JSON value. Unless a method says otherwise, null leaves
// its target alone. After an error every method does nothing.
//
// The syntax is checked first, so that commas and colons are mere spacing
// afterwards, and the key of a map is read like any other string.
type Decoder struct {
	data  []byte
	at    int
	inner []byte // set by Unquote: the next value, which nothing has checked
	err   error
}

// NewDecoder returns a Decoder that reads data, and never changes it.
func NewDecoder(data []byte) Decoder {
	if err := checkSyntax(data); err != nil {
		return Decoder{err: fmt.Errorf("json: %w", err)}
	}
	return Decoder{data: data}
}

// Finish returns the first error.
func (d *Decoder) Finish() error { return d.err }

// check takes the outcome of storing the value that was just read.
func (d *Decoder) check(err error) {
	if err != nil && d.err == nil {
		*d = Decoder{err: errorAt(d.data[:d.at], err)}
	}
}

func (d *Decoder) mismatch(value []byte, want string) {
	found := "a number"
	switch c := value[0]; {
	case c == '{':
		found = "an object"
	case c == '[':
		found = "an array"
	case c == '"':
		found = "a string"
	case c == 't' || c == 'f':
		found = "a boolean"
	case !startsNumber(c):
		found = "other text"
	}
	d.check(fmt.Errorf("want %s, found %s", want, found))
}

// peek returns the first byte of the next token, or zero after an error.
func (d *Decoder) peek() byte {
	if d.inner != nil {
		return d.inner[0]
	}
	for ; d.at < len(d.data); d.at++ {
		if c := d.data[d.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
	return 0
}

// next consumes a whole value. It returns nil after an error.
func (d *Decoder) next() []byte {
	if value := d.inner; value != nil {
		d.inner = nil
		return value
	}
	if d.peek() == 0 {
		return nil
	}
	from := d.at
	for depth := 0; ; {
		switch d.peek() {
		case '{', '[':
			depth++
			d.at++
		case '}', ']':
			depth--
			d.at++
		case '"':
			d.at = stringEnd(d.data, d.at)
		default:
			for d.at < len(d.data) && !endsLiteral(d.data[d.at]) {
				d.at++
			}
		}
		if depth == 0 {
			return d.data[from:d.at:d.at]
		}
	}
}

func endsLiteral(c byte) bool { return c <= ' ' || c == ',' || c == '}' || c == ']' }

// Skip passes over a value.
func (d *Decoder) Skip() { d.next() }

// Null consumes null, if that comes next.
func (d *Decoder) Null() bool {
	if d.err != nil {
		return true
	}
	if d.peek() != 'n' {
		return false
	}
	if value := d.next(); string(value) != "null" {
		d.mismatch(value, "null")
	}
	return true
}

// Unquote makes the content of a string the next value, for a field that has
// the tag option "string".
func (d *Decoder) Unquote() {
	if d.peek() == 'n' {
		return
	}
	text, ok := d.text()
	if ok && len(text) == 0 {
		d.check(errors.New("want a value inside the string, found none"))
	} else if ok {
		d.inner = text
	}
}

// Open enters an array or an object, and reports whether one was there.
func (d *Decoder) Open(bracket byte) bool {
	if d.Null() {
		return false
	}
	if d.peek() == bracket {
		d.at++
		return true
	}
	if bracket == '[' {
		d.mismatch(d.next(), "an array")
	} else {
		d.mismatch(d.next(), "an object")
	}
	return false
}

// More reports whether the array or object goes on, and leaves it if not.
func (d *Decoder) More() bool {
	c := d.peek()
	if c == '}' || c == ']' {
		d.at++
		return false
	}
	return c != 0
}

// Field reads a key and returns the name that equals it, or else the first
// that equals it but for case, or else "".
func (d *Decoder) Field(names ...string) string {
	key, _ := d.text()
	for _, name := range names {
		if name == string(key) {
			return name
		}
	}
	for _, name := range names {
		if bytes.EqualFold([]byte(name), key) {
			return name
		}
	}
	return ""
}

// text reads a string. It is not ok for null, and after an error.
func (d *Decoder) text() (text []byte, ok bool) {
	if d.Null() {
		return nil, false
	}
	value := d.next()
	if text, ok = unquote(value); !ok {
		d.mismatch(value, "a string")
	}
	return text, ok
}

// number reads a number. It is not ok for null, and after an error.
func (d *Decoder) number() (digits []byte, ok bool) {
	if d.Null() {
		return nil, false
	}
	digits = d.next()
	if ok = startsNumber(digits[0]); !ok {
		d.mismatch(digits, "a number")
	}
	return digits, ok
}

// JSON passes a value, null included, to an UnmarshalJSON method.
func (d *Decoder) JSON(unmarshal func([]byte) error) {
	if value := d.next(); value != nil {
		d.check(unmarshal(value))
	}
}

// Text passes the content of a string to an UnmarshalText method.
func (d *Decoder) Text(unmarshal func([]byte) error) {
	if text, ok := d.text(); ok {
		d.check(unmarshal(text))
	}
}

// Number reads a number, or a string that holds one.
func (d *Decoder) Number(v *json.Number) {
	if d.peek() != '"' {
		if digits, ok := d.number(); ok {
			*v = json.Number(digits)
		}
		return
	}
	if text, ok := d.text(); ok && isNumber(string(text)) {
		*v = json.Number(text)
	} else {
		d.check(fmt.Errorf("%.40q is not a number", text))
	}
}

// Any reads nil, a bool, a float64, a string, a []any or a map[string]any.
func (d *Decoder) Any() any {
	if d.Null() {
		return nil
	}
	switch d.peek() {
	case 't', 'f':
		return d.next()[0] == 't'
	case '"':
		text, _ := d.text()
		return string(text)
	case '[':
		items := []any{}
		for d.at++; d.More(); {
			items = append(items, d.Any())
		}
		return items
	case '{':
		members := map[string]any{}
		for d.at++; d.More(); {
			key, _ := d.text()
			members[string(key)] = d.Any()
		}
		return members
	}
	return d.float(d.next(), 64)
}

func (d *Decoder) float(digits []byte, bits int) float64 {
	f, err := strconv.ParseFloat(string(digits), bits)
	if err != nil {
		d.check(fmt.Errorf("%.40q does not fit a float%d", digits, bits))
	}
	return f
}
