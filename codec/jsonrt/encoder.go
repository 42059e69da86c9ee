package jsonrt

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"
)

// maxDepth is the limit of encoding/json's decoder, so that whatever is
// written here can be read there.
const maxDepth = 10_000

var errTooDeep = fmt.Errorf("nested more than %d levels deep, or cyclic", maxDepth)

// An Encoder appends one JSON value to a buffer.
type Encoder struct {
	buf    []byte
	start  int // where the value begins in buf
	depth  int
	err    error
	sorter *sorter // borrowed by the first map
}

// NewEncoder returns an Encoder that appends to dst.
func NewEncoder(dst []byte) Encoder {
	if dst == nil {
		dst = make([]byte, 0, 256)
	}
	return Encoder{buf: dst, start: len(dst)}
}

// Finish returns the longer buffer, or the original one and the first error.
func (e *Encoder) Finish() ([]byte, error) {
	if e.sorter != nil {
		e.sorter.release()
		e.sorter = nil
	}
	if e.err != nil {
		return e.buf[:e.start], e.err
	}
	return e.buf, nil
}

// Failed reports whether there has been an error. Recursion must stop then.
func (e *Encoder) Failed() bool { return e.err != nil }

func (e *Encoder) fail(err error) {
	if e.err == nil {
		e.err = errorAt(e.buf[e.start:], err)
	}
}

// Raw writes s as it is.
func (e *Encoder) Raw(s string) { e.buf = append(e.buf, s...) }

// Comma writes a comma, unless an array or an object has only just begun.
func (e *Encoder) Comma() {
	if last := e.buf[len(e.buf)-1]; last != '{' && last != '[' {
		e.buf = append(e.buf, ',')
	}
}

// Open begins an array or an object.
func (e *Encoder) Open(bracket byte) {
	if e.depth++; e.depth > maxDepth {
		e.fail(errTooDeep)
	}
	e.buf = append(e.buf, bracket)
}

// Close ends an array or an object.
func (e *Encoder) Close(bracket byte) {
	e.depth--
	e.buf = append(e.buf, bracket)
}

// Bool writes true or false.
func (e *Encoder) Bool(v bool) { e.buf = strconv.AppendBool(e.buf, v) }

// Int writes a signed integer.
func (e *Encoder) Int(v int64) { e.buf = strconv.AppendInt(e.buf, v, 10) }

// Uint writes an unsigned integer.
func (e *Encoder) Uint(v uint64) { e.buf = strconv.AppendUint(e.buf, v, 10) }

// Float writes a number of 32 or 64 bits. NaN and the infinities are errors.
func (e *Encoder) Float(v float64, bits int) {
	size := math.Abs(v)
	if math.IsNaN(v) || math.IsInf(v, 0) {
		e.fail(fmt.Errorf("JSON has no number %v", v))
		return
	}
	plain := size >= 1e-6 && size < 1e21
	if bits == 32 {
		plain = float32(size) >= 1e-6 && float32(size) < 1e21
	}
	if plain || v == 0 {
		e.buf = strconv.AppendFloat(e.buf, v, 'f', -1, bits)
		return
	}
	e.buf = strconv.AppendFloat(e.buf, v, 'e', -1, bits)
	if n := len(e.buf); string(e.buf[n-4:n-1]) == "e-0" { // strconv pads exponents; JSON's encoder does not
		e.buf = append(e.buf[:n-2], e.buf[n-1])
	}
}

// Number writes a [json.Number].
func (e *Encoder) Number(v string) {
	switch {
	case v == "":
		e.Raw("0")
	case isNumber(v):
		e.Raw(v)
	default:
		e.fail(fmt.Errorf("%.40q is not a number", v))
	}
}

// String writes a string.
func (e *Encoder) String(v string) { e.buf = appendQuoted(e.buf, v) }

// QuotedString writes a string that has the tag option "string": its JSON
// form, as a string again.
func (e *Encoder) QuotedString(v string) {
	from := len(e.buf)
	e.String(v)
	once := e.buf[from:]
	e.Raw(`"`)
	for _, c := range once {
		if c == '"' || c == '\\' {
			e.Raw(`\`)
		}
		e.buf = append(e.buf, c)
	}
	e.Raw(`"`)
	e.buf = append(e.buf[:from], e.buf[from+len(once):]...)
}

// Base64 writes a slice of bytes.
func Base64[S ~[]B, B ~uint8](e *Encoder, v S) {
	var chunk [3 * 64]byte // a multiple of three is encoded without padding
	e.Raw(`"`)
	for len(v) > 0 {
		n := min(len(v), len(chunk))
		for i, b := range v[:n] {
			chunk[i] = byte(b)
		}
		e.buf, v = base64.StdEncoding.AppendEncode(e.buf, chunk[:n]), v[n:]
	}
	e.Raw(`"`)
}

// Time writes a time in RFC 3339.
func (e *Encoder) Time(v time.Time) {
	buf, err := v.AppendText(append(e.buf, '"'))
	if err != nil {
		e.fail(err)
		return
	}
	e.buf = append(buf, '"')
}

// Text writes the results of a MarshalText method.
func (e *Encoder) Text(text []byte, err error) {
	if err != nil {
		e.fail(err)
		return
	}
	e.buf = appendQuoted(e.buf, text)
}

// JSON checks, compacts and writes the results of a MarshalJSON method.
func (e *Encoder) JSON(data []byte, err error) {
	if err == nil {
		err = checkSyntax(data)
	}
	if err != nil {
		e.fail(err)
		return
	}
	for at := 0; at < len(data); at++ {
		switch c := data[at]; c {
		case ' ', '\t', '\r', '\n':
		case '{', '[':
			e.Open(c)
		case '}', ']':
			e.Close(c)
		case '"':
			end := stringEnd(data, at)
			e.buf = appendHTMLSafe(e.buf, data[at:end])
			at = end - 1
		default:
			e.buf = append(e.buf, c)
		}
	}
}

// Any writes the value of an empty interface. A dynamic type other than int,
// int64 and those that decoding produces is left to [json.Marshal].
func (e *Encoder) Any(v any) {
	if e.Failed() {
		return
	}
	switch v := v.(type) {
	case nil:
		e.Raw("null")
	case bool:
		e.Bool(v)
	case string:
		e.String(v)
	case int:
		e.Int(int64(v))
	case int64:
		e.Int(v)
	case float64:
		e.Float(v, 64)
	case []any:
		if v == nil {
			e.Raw("null")
			return
		}
		e.Open('[')
		for _, item := range v {
			e.Comma()
			e.Any(item)
		}
		e.Close(']')
	case map[string]any:
		if v == nil {
			e.Raw("null")
			return
		}
		mark := e.OpenMap()
		for key, item := range v {
			e.Key(key)
			e.Any(item)
		}
		e.CloseMap(mark)
	default:
		e.JSON(json.Marshal(v))
	}
}

// IsZero reports whether v is its type's zero value.
func IsZero[T comparable](v T) bool {
	var zero T
	return v == zero
}
