// Package corpus has events that use every rule of encoding/json, and the
// codecs that ferrygen writes for them. Its tests hold the two against each other.
package corpus

import (
	"encoding/json"
	"math/big"
	"net"
	"net/netip"
	"time"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/corpus/other"
)

// Two outboxes show that their generated code can share a package and its types.
//go:generate go run github.com/ferry-outbox/ferry-go/cmd/ferrygen --outbox plain --store redis
//go:generate go run github.com/ferry-outbox/ferry-go/cmd/ferrygen --outbox rules --store redis

// Order is an everyday event, for the benchmarks.
//
//ferry:event outbox=plain topic=orders key=ID
type Order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Email    string    `json:"email,omitempty"`
	Paid     bool      `json:"paid"`
	Cents    int64     `json:"cents"`
	Lines    []Line    `json:"lines"`
	Tags     []string  `json:"tags"`
	PlacedAt time.Time `json:"placed_at"`
}

// A Line is part of an Order.
type Line struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// Scalars has every basic kind.
//
//ferry:event outbox=plain topic=t key=I8
type Scalars struct {
	B      bool
	I      int
	I8     int8
	I16    int16
	I32    int32
	U8     uint8
	U32    uint32
	U64    uint64
	Ptr    uintptr
	F32    float32
	F64    float64
	S      string
	Named  Word
	Wait   time.Duration
	Number json.Number
	Bytes  []byte
	Octets []Octet
	Any    any
	Deep   **int
}

// These only give basic types a name.
type (
	Word  string
	Octet uint8
	Flag  bool
)

// Tags has every option of a tag.
//
//ferry:event outbox=rules topic=t key=Ptr
type Tags struct {
	Skipped string `json:"-"`
	Dash    string `json:"-,"` //nolint:staticcheck // the name "-" is the case under test
	HTML    string `json:"<a&b>"`
	Foreign string `json:"größe 注文"`
	Lower   int    `json:"k"`
	Upper   int    `json:"K"`

	Flag   Flag           `json:",omitempty"`
	Float  float64        `json:",omitempty"`
	Ptr    *Word          `json:",omitempty"`
	List   []int          `json:",omitempty"`
	Map    map[string]int `json:",omitempty"`
	None   [0]int         `json:",omitempty"`
	Any    any            `json:",omitempty"`
	Struct struct{}       `json:",omitempty"`

	Time    time.Time            `json:",omitzero"`
	TimePtr *time.Time           `json:",omitzero"`
	Odd     Odd                  `json:",omitzero"`
	Line    Line                 `json:",omitzero"`
	Slice   []int                `json:",omitzero"`
	Both    *int                 `json:",omitzero,omitempty"`
	Unequal [2]struct{ L []int } `json:",omitzero"`

	QInt    int         `json:",string"`
	QFloat  float32     `json:",string"`
	QBool   bool        `json:",string"`
	QString string      `json:",string"`
	QPtr    *uint8      `json:",string"`
	QNumber json.Number `json:",string"`
	QHook   Digits      `json:",string"`
}

// Nested has composites within composites.
//
//ferry:event outbox=rules topic=t
type Nested struct {
	Grid   [][2]int8
	Digest [3]byte
	Groups map[Word]map[int16][]*string
	Set    map[uint8]struct{}
	Box    other.Box[Word]
	Stamp  other.Stamp
}

// Tree is recursive in every way.
//
//ferry:event outbox=rules topic=t
type Tree struct {
	Next   *Tree           `json:"next,omitempty"`
	Named  map[string]Tree `json:"named,omitempty"`
	Forest Forest          `json:"forest,omitempty"`
	Inner  []struct {
		Tree
	} `json:"inner,omitempty"`
}

// Forest is recursive without a struct.
type Forest []Forest

// Embeds has fields that compete for names.
//
//ferry:event outbox=rules topic=t key=Extra.Ref
type Embeds struct {
	base
	*Extra
	Line `json:"line"`
	Word
	Shadowed int
}

type base struct {
	ID       string
	Shadowed string
	Tagged   int `json:"Won"`
}

// Extra is embedded by pointer.
type Extra struct {
	Won string
	Ref uint16 `json:",omitempty"`
	*Embeds
}

// Pointer is an event that can be nil.
//
//ferry:event outbox=rules topic=t key=SKU
type Pointer = *Line

// Hooks has types that encode themselves.
//
//ferry:event outbox=rules topic=t key=Addr
type Hooks struct {
	Raw     json.RawMessage
	Addr    netip.Addr
	IP      net.IP
	Big     *big.Int
	Degrees Celsius
	ByKey   map[Point]Celsius
	Codes   []Code
	Shouts  []Shout
	Pointer *Shout
	ByValue Shout // draws a warning, on purpose
}

// Moment is encoded by the method that it embeds.
//
//ferry:event outbox=rules topic=t
type Moment struct{ time.Time }
