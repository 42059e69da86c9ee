package gocode

import (
	"go/token"
	"slices"
	"strings"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/model"
	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/naming"
)

// predeclared are the names of Go's own that generated code relies on.
var predeclared = strings.Fields("any bool byte error false float64 int64 len nil string true uint64")

// A scope hands out the names that generated code declares in the user's package.
type scope struct {
	pkg      *model.Package
	problems *model.Problems
	prefix   string // of private names
	taken    []string
}

func newScope(outbox string, pkg *model.Package, problems *model.Problems) *scope {
	for _, name := range predeclared {
		if object := pkg.Types.Scope().Lookup(name); object != nil {
			problems.Add(pkg.Fset.Position(object.Pos()), "%s hides Go's own %[1]s, which generated code needs; rename it", name)
		}
	}
	return &scope{pkg: pkg, problems: problems, prefix: outbox[:1] + naming.Camel(outbox)[1:]}
}

// public claims a name that users will write, and so cannot give way.
func (s *scope) public(name string, owner token.Position) string {
	if object := s.pkg.Types.Scope().Lookup(name); object != nil {
		pos, remedy := s.pkg.Fset.Position(object.Pos()), "rename it"
		if strings.HasSuffix(pos.Filename, apiSuffix) {
			remedy = "give each event one outbox with outbox=NAME, or delete the files of an outbox that is gone"
		}
		s.problems.Add(pos, "%s clashes with a name that ferrygen declares for the event at %s; %s", name, model.Place(owner), remedy)
	} else if slices.Contains(s.taken, name) {
		s.problems.Add(owner, "ferrygen would declare %s twice, which clashes; rename the event", name)
	}
	s.taken = append(s.taken, name)
	return name
}

// private finds a free name.
func (s *scope) private(hint string) string {
	name := naming.Free(s.prefix+hint, func(name string) bool {
		return s.pkg.Types.Scope().Lookup(name) != nil || slices.Contains(s.taken, name)
	})
	s.taken = append(s.taken, name)
	return name
}
