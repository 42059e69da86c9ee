package jsonrt

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Characters that are escaped in strings, and the letters that stand for them.
const (
	shortEscaped = "\"\\\b\f\n\r\t/'"
	shortEscapes = `"\bfnrt/'`
)

// verbatim marks the bytes that stand for themselves in a string.
var verbatim = func() (set [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		set[c] = c != '"' && c != '\\' && !upsetsHTML(c)
	}
	return set
}()

func upsetsHTML(r rune) bool {
	return r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029'
}

func appendQuoted[S string | []byte](dst []byte, s S) []byte {
	dst = append(dst, '"')
	done := 0
	for at := 0; at < len(s); {
		if verbatim[s[at]] {
			at++
			continue
		}
		r, size := utf8.DecodeRuneInString(string(s[at:min(at+utf8.UTFMax, len(s))]))
		if size == 1 || upsetsHTML(r) {
			dst = appendEscape(append(dst, s[done:at]...), r)
			done = at + size
		}
		at += size
	}
	return append(append(dst, s[done:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	for i, c := range shortEscaped {
		if r == c {
			return append(dst, '\\', shortEscapes[i])
		}
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// appendHTMLSafe copies a string that is already JSON.
func appendHTMLSafe(dst, quoted []byte) []byte {
	buf := bytes.NewBuffer(dst)
	json.HTMLEscape(buf, quoted)
	return buf.Bytes()
}

// stringEnd returns the index after the well-formed string at data[at].
func stringEnd(data []byte, at int) int {
	for at++; data[at] != '"'; at++ {
		if data[at] == '\\' {
			at++
		}
	}
	return at + 1
}

// unquote returns the content of a JSON string, which may share its memory.
// Invalid UTF-8 and lone surrogates become U+FFFD.
func unquote(quoted []byte) (text []byte, ok bool) {
	if len(quoted) < 2 || quoted[0] != '"' || quoted[len(quoted)-1] != '"' {
		return nil, false
	}
	s := quoted[1 : len(quoted)-1]
	plain := 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	if plain == len(s) && utf8.Valid(s) {
		return s[:plain:plain], true
	}
	text = make([]byte, 0, len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if r == '\\' {
			r, size = unescape(s)
		} else if r == '"' || r < ' ' {
			size = 0
		}
		if size == 0 {
			return nil, false
		}
		text, s = utf8.AppendRune(text, r), s[size:]
	}
	return text, true
}

// unescape reads the escape that s starts with. A bad one has size zero.
func unescape(s []byte) (r rune, size int) {
	if len(s) < 2 {
		return 0, 0
	}
	if i := bytes.IndexByte([]byte(shortEscapes), s[1]); i >= 0 {
		return rune(shortEscaped[i]), 2
	}
	r, ok := codeUnit(s)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := codeUnit(s[6:])
	if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
		return r, 12
	}
	return utf8.RuneError, 6
}

func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || string(s[:2]) != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(string(s[2:6]), 16, 16)
	return rune(n), err == nil
}

// isNumber reports whether s is exactly one JSON number.
func isNumber(s string) bool {
	// Its first and last bytes rule out other values, and spacing around it.
	return s != "" && startsNumber(s[0]) && isDigit(s[len(s)-1]) && json.Valid([]byte(s))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func startsNumber(c byte) bool { return c == '-' || isDigit(c) }

// checkSyntax also enforces maxDepth.
func checkSyntax(data []byte) error {
	if json.Valid(data) {
		return nil
	}
	return json.Compact(new(bytes.Buffer), data) // only to learn the reason
}
