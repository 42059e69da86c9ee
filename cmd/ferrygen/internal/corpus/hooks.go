package corpus

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Odd counts as zero when it is even.
type Odd int

// IsZero has a pointer receiver on purpose.
func (o *Odd) IsZero() bool { return *o%2 == 0 }

// Celsius writes JSON that needs compacting and escaping, and fails at one value.
type Celsius int8

// MarshalJSON implements [json.Marshaler].
func (c Celsius) MarshalJSON() ([]byte, error) {
	if c == -128 {
		return nil, errors.New("too cold")
	}
	return fmt.Appendf(nil, "{ \"<c>\" :\n %d }", c), nil
}

// UnmarshalJSON implements [json.Unmarshaler]. It shows whether it saw null.
func (c *Celsius) UnmarshalJSON(data []byte) error {
	members := map[string]int8{}
	err := json.Unmarshal(data, &members)
	if *c = Celsius(members["<c>"]); members == nil {
		*c = -1
	}
	return err
}

// Digits is written as a string, and keeps the length of what it is given to read.
type Digits int

// MarshalJSON implements [json.Marshaler].
func (d Digits) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d"`, d), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Digits) UnmarshalJSON(data []byte) error {
	*d = Digits(len(data))
	return nil
}

// A Point is a struct that serves as the key of a map.
type Point struct{ X, Y int8 }

// MarshalText implements [encoding.TextMarshaler].
func (p Point) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d&%d", p.X, p.Y), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Point) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d&%d", &p.X, &p.Y)
	return err
}

// A Code is a byte whose slices are not written as base64.
type Code uint8

// MarshalJSON implements [json.Marshaler].
func (c Code) MarshalJSON() ([]byte, error) { return json.Marshal(uint8(c) / 2) }

// A Shout has a marshaler only where it is addressable.
type Shout string

// MarshalText implements [encoding.TextMarshaler].
func (s *Shout) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(*s))), nil }
