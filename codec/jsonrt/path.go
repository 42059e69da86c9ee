package jsonrt

import (
	"fmt"
	"strconv"
)

// errorAt adds to err the path, such as items[2].price, of the value at the end
// of an unfinished document. Finding it afterwards costs successes nothing.
func errorAt(prefix []byte, err error) error {
	type level struct {
		array bool
		index int
		key   []byte
	}
	var levels []level
	var lastString []byte
	for at := 0; at < len(prefix); at++ {
		switch c, top := prefix[at], len(levels)-1; c {
		case '{', '[':
			levels = append(levels, level{array: c == '['})
		case '}', ']':
			levels = levels[:top]
		case ',':
			levels[top].index++
			levels[top].key = nil
		case ':':
			levels[top].key, _ = unquote(lastString)
		case '"':
			from := at
			for at++; at < len(prefix) && prefix[at] != '"'; at++ {
				if prefix[at] == '\\' {
					at++
				}
			}
			lastString = prefix[from:min(at+1, len(prefix))]
		}
	}

	const longest = 120
	var path string
	for _, l := range levels {
		switch {
		case len(path) > longest:
		case l.array:
			path += "[" + strconv.Itoa(l.index) + "]"
		case l.key != nil && path != "":
			path += "." + string(l.key)
		default:
			path += string(l.key)
		}
	}
	if path == "" {
		return fmt.Errorf("json: %w", err)
	}
	return fmt.Errorf("json: field %.*q: %w", longest, path, err)
}
