package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

const root = "../../.."

var (
	fence   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	code    = regexp.MustCompile("`[^`\n]*`")
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`[^\pL\pN _-]`)
)

// pages returns the text of every Markdown file, by its path from the root.
func pages(t *testing.T) map[string]string {
	all := map[string]string{}
	testkit.Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != "." && (d.Name()[0] == '.' || d.Name() == "testdata") {
			return fs.SkipDir
		}
		if err == nil && filepath.Ext(path) == ".md" {
			var text []byte
			text, err = os.ReadFile(filepath.Join(root, path))
			all[path] = string(text)
		}
		return err
	}))
	return all
}

func hasAnchor(page, anchor string) bool {
	for _, h := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestLinksLeadSomewhereAndToEveryPage(t *testing.T) {
	all, linked := pages(t), map[string]bool{"README.md": true}
	for path, text := range all {
		for _, l := range link.FindAllStringSubmatch(code.ReplaceAllString(fence.ReplaceAllString(text, ""), ""), -1) {
			if strings.Contains(l[1], "://") {
				continue // tests reach nothing but loopback
			}
			file, anchor, _ := strings.Cut(l[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
				linked[target] = true
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || anchor != "" && !hasAnchor(all[target], anchor) {
				t.Errorf("%s: the link %s is broken", path, l[1])
			}
		}
	}
	for path := range all {
		if strings.HasPrefix(path, "docs/") && !linked[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}
