package jsonl

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// textReader yields UTF-8. It finds the encoding at the first Read, so that
// making one never blocks.
type textReader struct {
	raw  *bufio.Reader
	text io.Reader
}

func (t *textReader) Read(p []byte) (n int, err error) {
	if t.text == nil {
		if t.text, err = decoder(t.raw); err != nil {
			return 0, err
		}
	}
	return t.text.Read(p)
}

// decoder tells the encoding from a byte order mark, or else from the zero
// bytes of the first character, which in JSON is ASCII.
func decoder(raw *bufio.Reader) (io.Reader, error) {
	head, err := raw.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	switch {
	case len(head) < 2:
		return raw, nil
	case starts("\x1f\x8b"), starts("PK\x03\x04"), starts("\x28\xb5\x2f\xfd"):
		return nil, errors.New("the input is compressed; unpack it first")
	case starts("\x00\x00"), len(head) == 4 && head[2] == 0 && head[3] == 0:
		return nil, errors.New("the input is UTF-32 or binary; save it as UTF-8")
	case starts("\xff\xfe"), head[1] == 0:
		return &utf16Reader{raw: raw, order: binary.LittleEndian}, nil
	case starts("\xfe\xff"), head[0] == 0:
		return &utf16Reader{raw: raw, order: binary.BigEndian}, nil
	}
	return raw, nil
}

var errBadUTF16 = errors.New("the text is not valid UTF-16")

// utf16Reader fails on damage, where the usual decoders put U+FFFD in its place
// and so would change an event.
type utf16Reader struct {
	raw     *bufio.Reader
	order   binary.ByteOrder
	pending []byte
	buf     [utf8.UTFMax]byte
}

func (u *utf16Reader) Read(p []byte) (n int, err error) {
	// It stops after each line, so that an error is laid at the right one.
	for n < len(p) && (n == 0 || p[n-1] != '\n') {
		if len(u.pending) == 0 {
			r, err := u.rune()
			if err != nil {
				return n, err
			}
			u.pending = utf8.AppendRune(u.buf[:0], r)
		}
		copied := copy(p[n:], u.pending)
		n, u.pending = n+copied, u.pending[copied:]
	}
	return n, nil
}

func (u *utf16Reader) rune() (rune, error) {
	first, err := u.unit()
	if err != nil || !utf16.IsSurrogate(first) {
		return first, err
	}
	second, err := u.unit()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return r, nil
	}
	return 0, errBadUTF16
}

func (u *utf16Reader) unit() (rune, error) {
	b, err := u.raw.Peek(2)
	if len(b) == 1 && errors.Is(err, io.EOF) {
		return 0, errBadUTF16
	}
	if err != nil {
		return 0, err
	}
	r := rune(u.order.Uint16(b))
	_, err = u.raw.Discard(2)
	return r, err
}
