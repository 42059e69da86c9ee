package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/ferry-outbox/ferry-go/cmd/ferry/internal/storeurl"
)

const (
	clearLine   = "\r\x1b[K"
	clearScreen = "\x1b[H\x1b[2J"

	progressInterval = 200 * time.Millisecond
)

// A console has results on out, and everything else on the error stream.
// A failure to write to out is kept, and reported when the command ends.
type console struct {
	in          io.Reader
	out         *bufio.Writer
	outTerminal bool

	mu          sync.Mutex
	err         io.Writer
	errTerminal bool
	drawn       time.Time // when the progress line was drawn, if it is showing
}

func newConsole(in io.Reader, out, err io.Writer) *console {
	return &console{in: in, out: bufio.NewWriter(out), outTerminal: isTerminal(out), err: err, errTerminal: isTerminal(err)}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// Write writes to the error stream, in place of any progress line.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.drawn.IsZero() {
		fmt.Fprint(c.err, clearLine)
		c.drawn = time.Time{}
	}
	return c.err.Write(p)
}

// notef writes one line to the error stream.
func (c *console) notef(format string, args ...any) {
	fmt.Fprintln(c, escape(oneLine(fmt.Sprintf(format, args...))))
}

// oneLine joins the lines of an error, and hides any password in it.
func oneLine(text string) string {
	return strings.NewReplacer(":\n\t", ": ", "\n\t", "; ", "\n", "; ").Replace(storeurl.Redact(text))
}

// progressf shows a line that the next one replaces, on a terminal only.
func (c *console) progressf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.errTerminal && time.Since(c.drawn) >= progressInterval {
		fmt.Fprintf(c.err, clearLine+format, args...)
		c.drawn = time.Now()
	}
}

func (c *console) endProgress() { _, _ = c.Write(nil) }

// printJSON writes v as one line.
func (c *console) printJSON(v any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// encoding/json lets C1 controls and direction overrides through.
	for _, r := range line.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			_, _ = c.out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(c.out, `\u%04x`, unit)
		}
	}
	return nil
}

// escape spells out whatever a terminal would act on or hide, as Go does.
func escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// count is "1 event" or "2 events".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
