// Package topicname holds Kafka's rule for the names of topics, and the text of their ids.
package topicname

import (
	"errors"
	"fmt"
)

const maxLength = 249

// Check says why name cannot be a topic's, or returns nil.
func Check(name string) error {
	switch {
	case name == "":
		return errors.New("topic is empty")
	case len(name) > maxLength:
		return fmt.Errorf("topic %.40q... is longer than %d characters", name, maxLength)
	case name == "." || name == "..":
		return fmt.Errorf("topic %q is not allowed", name)
	}
	for _, c := range name {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '.', c == '_', c == '-':
		default:
			return fmt.Errorf("topic %q has the character %q; use only ASCII letters, digits, '.', '_' and '-'", name, c)
		}
	}
	return nil
}
