// Package textfile turns the bytes of users' files into UTF-8, for both commands.
package textfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader decodes r as its byte order mark says, and drops the mark.
// Without one, the bytes pass unchanged, so that [Check] can see them.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns a whole file, decoded by [NewReader].
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(NewReader(file))
}

// Check says why decoded bytes are not text. Its error never quotes them.
func Check(text []byte) error {
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return errors.New("the text has NUL bytes, as UTF-16 with no byte order mark, UTF-32 and compressed files do; save it as plain UTF-8")
	case !utf8.Valid(text):
		return errors.New("the text is not valid UTF-8; save it as UTF-8")
	}
	return nil
}
