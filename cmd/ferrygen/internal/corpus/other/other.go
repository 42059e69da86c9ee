// Package other has types that generated code can reach only in part.
package other

// Stamp has a field whose type no other package can name.
type Stamp struct {
	hidden
	Parts []part
	note  string
}

type hidden struct{ By string }

type part struct {
	Level level
	Sizes map[level]*part2
}

type (
	level int8
	part2 struct{ N uint16 }
)

// Note returns what JSON does not carry.
func (s Stamp) Note() string { return s.note }

// Box is generic.
type Box[T any] struct {
	Value T   `json:"value"`
	More  []T `json:"more,omitempty"`
}
