package corpus

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"time"
)

// A chooser makes values and documents that lean towards the edges.
type chooser struct{ *rand.Rand }

func newChooser(seed uint64) chooser { return chooser{rand.New(rand.NewPCG(seed, 1))} }

func pick[T any](c chooser, from ...T) T { return from[c.IntN(len(from))] }

// rarely keeps most values encodable, although they have many fields.
func rarely[T any](c chooser, odd, usual T) T {
	if c.IntN(40) == 0 {
		return odd
	}
	return usual
}

func (c chooser) text() string {
	var b strings.Builder
	for range c.IntN(5) {
		b.WriteString(pick(c, "a", "Order", " ", `"`, `\`, "/", "'", "<&>", "\x00", "\x1f", "\x7f", "\b\f\n\r\t",
			"é", "注", "😀", "\u2028", "\u2029", "\ufffd", "\xff", "\xe6\xb3", "\xed\xa0\x80", "null"))
	}
	return b.String()
}

func (c chooser) float() float64 {
	return rarely(c, pick(c, math.NaN(), math.Inf(-1), math.MaxFloat64), pick(c, 0, math.Copysign(0, -1), 1e-6, 1e-7, 1e20, 1e21,
		5e-324, math.MaxFloat32, c.NormFloat64(), float64(c.Int32()), math.Ldexp(c.Float64(), c.IntN(200)-100)))
}

func (c chooser) dynamic(depth int) any {
	if depth <= 0 {
		return pick[any](c, nil, true, c.text(), c.float(), c.Int(), c.Int64(), uint8(7), Line{SKU: c.text()}, []any(nil), map[string]any(nil))
	}
	return pick[any](c, c.dynamic(0), []any{c.dynamic(depth - 1), c.dynamic(0)}, map[string]any{c.text(): c.dynamic(depth - 1), c.text(): c.dynamic(0)})
}

// special fills the types whose insides are their own affair.
func (c chooser) special(target any) bool {
	switch p := target.(type) {
	case *time.Time:
		zone := time.FixedZone("", rarely(c, 24*3600, pick(c, 0, 3600, -23*3600-1800)))
		*p = time.Date(rarely(c, 10_000, pick(c, 0, 1970, 2026, 9999)), 2, 3, 4, 5, 6, pick(c, 0, 5e8, c.IntN(1e9)), zone)
	case *json.Number:
		*p = rarely(c, pick[json.Number](c, "01", "1.", "x", "1e"), pick[json.Number](c, "", "-0", "1.5E+400", "12"))
	case *json.RawMessage:
		*p = json.RawMessage(rarely(c, "[1,", pick(c, ` { "a b" : [ 1, "<\u2028\"\\" ] }`, "\"\u2029\xff\"", `"\ud800"`, "null", "1e999")))
	case *netip.Addr:
		*p = netip.MustParseAddr(pick(c, "10.0.0.1", "::1"))
	case *net.IP:
		*p = rarely(c, net.IP{1}, net.IPv4(10, 0, 0, 1))
	case *big.Int:
		p.Lsh(big.NewInt(c.Int64()), 70)
	case *any:
		*p = c.dynamic(2)
	default:
		return false
	}
	return true
}

func (c chooser) fill(v reflect.Value, depth int) {
	if c.IntN(5) == 0 || v.CanSet() && c.special(v.Addr().Interface()) {
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			c.fill(field, depth)
		}
	case !v.CanSet():
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(c.text())
	case v.CanInt():
		v.SetInt(int64(c.Uint64()) >> c.IntN(64))
	case v.CanUint():
		v.SetUint(c.Uint64() >> c.IntN(64))
	case v.CanFloat():
		v.SetFloat(c.float())
	case depth == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		c.fill(v.Elem(), depth-1)
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range c.IntN(4) {
			key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			c.fill(key, 0)
			c.fill(item, depth-1)
			v.SetMapIndex(key, item)
		}
	default:
		if kind == reflect.Slice {
			n := c.IntN(4)
			if v.Type().Elem().Kind() == reflect.Uint8 {
				n = pick(c, n, 190+n)
			}
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			c.fill(v.Index(i), depth-1)
		}
	}
}

var oddValues = []string{
	"null", "true", "0", "-0", "-1", "1.0", "1e2", "256", "1e39", "1e999", "18446744073709551616", `""`, `"1"`, `"-1.5"`, `" 1"`, `"1 "`, `"0x1p2"`,
	`"null"`, `"nul"`, `"true"`, `"\"a\""`, `"\"\\'\""`, `"AQID"`, `"AQ"`, `"\ud83d\ude00\ud83d"`, `"1&2"`, `"2026-01-02T03:04:05+01:00"`,
	"[]", "[null]", "[1,2,3,4]", "[[1],{}]", "{}", `{"1":null,"+2":{}}`, ` { "<c>" : 5 } `,
}

// damage changes a document, mostly into another that is still well formed.
func (c chooser) damage(doc, sibling []byte) []byte {
	text := string(doc)
	at := c.IntN(len(text))
	switch c.IntN(8) {
	case 0:
		return []byte(text[:at] + pick(c, "", ",", "\"", " ", "\\", "0", "}") + text[at+c.IntN(2):])
	case 1:
		return []byte(pick(c, strings.ToUpper, strings.ToLower, strings.NewReplacer("k", "\u212a", "S", `\u017f`).Replace)(text[:at]) + text[at:])
	case 2: // each key twice
		return []byte(text[:len(text)-1] + "," + string(sibling[1:]))
	}
	start := at + strings.IndexAny(text[at:], ":[") + 1
	in := json.NewDecoder(strings.NewReader(text[start:]))
	if start == at || in.Decode(new(json.RawMessage)) != nil {
		return []byte(rarely(c, pick(c, oddValues...), text))
	}
	return []byte(text[:start] + pick(c, oddValues...) + text[start+int(in.InputOffset()):])
}
