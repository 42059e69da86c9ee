package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// This file takes valid JSON apart. Decoding into a struct would not do:
// encoding/json ignores the case of names, lets a repeated one win, and
// replaces half a surrogate pair without a word.

const space = " \t\r\n"

var errRepeated = errors.New("given twice")

// items returns the elements of an array, or an object's names and values in turn.
func items(container []byte) [][]byte {
	all := make([][]byte, 0, 8)
	depth, start := 0, 1
	for i := 1; i < len(container); i++ {
		switch c := container[i]; {
		case c == '"':
			for i++; container[i] != '"'; i++ {
				if container[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			if item := bytes.Trim(container[start:i], space); len(item) > 0 {
				all = append(all, item)
			}
			start = i + 1
		}
	}
	return all
}

// members calls each for the members of an object, in order.
func members(object []byte, each func(name string, value []byte) error) error {
	seen := map[string]bool{}
	for rest := items(object); len(rest) > 0; rest = rest[2:] {
		name, err := text(rest[0])
		if err != nil {
			return err
		}
		if err = errRepeated; !seen[name] {
			err = each(name, rest[1])
		}
		if err != nil {
			return fmt.Errorf("%.60q: %w", name, err)
		}
		seen[name] = true
	}
	return nil
}

func isNull(value []byte) bool { return value[0] == 'n' }

// text reads a string, or null as the empty one.
func text(value []byte) (s string, err error) {
	switch {
	case isNull(value):
		return "", nil
	case value[0] != '"':
		return "", fmt.Errorf("expected a string in quotes, found %.40s", value)
	case bytes.IndexByte(value, '\\') < 0:
		return string(value[1 : len(value)-1]), nil
	case hasLoneSurrogate(value):
		return "", errors.New(`a \u escape is half of a surrogate pair`)
	}
	err = json.Unmarshal(value, &s)
	return s, err
}

// nullableBytes reads a string, or null as nil.
func nullableBytes(value []byte) ([]byte, error) {
	s, err := text(value)
	if err != nil || isNull(value) {
		return nil, err
	}
	return append([]byte{}, s...), nil
}

func hasLoneSurrogate(quoted []byte) bool {
	escapeAt := func(i int) rune {
		if !bytes.HasPrefix(quoted[i:], []byte(`\u`)) {
			return 0
		}
		unit, _ := strconv.ParseUint(string(quoted[i+2:i+6]), 16, 16)
		return rune(unit)
	}
	for i := 0; i < len(quoted); i++ {
		if first := escapeAt(i); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, escapeAt(i+6)) == utf8.RuneError {
				return true
			}
			i += 11
		} else if quoted[i] == '\\' {
			i++
		}
	}
	return false
}
