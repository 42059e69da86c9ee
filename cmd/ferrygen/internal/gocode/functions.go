package gocode

import (
	"fmt"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/model"
	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/naming"
)

// functions tracks the types that get a function of their own, for encoding or
// for decoding. The code for the others stands where they are used.
type functions struct {
	*file
	scope  *scope
	prefix string

	names map[*model.Type]string
	todo  []*model.Type
	depth int // of the loops around the code that is being written
}

func newFunctions(f *file, s *scope, verb string) functions {
	return functions{file: f, scope: s, prefix: verb, names: map[*model.Type]string{}}
}

func (fs *functions) hasFunction(t *model.Type) bool {
	return t.Recursive || t.IsComposite() && model.IsDeclared(t.Go) && model.Nameable(t.Go, fs.pkg)
}

// function returns the name of t's function, which is written later.
func (fs *functions) function(t *model.Type) string {
	if fs.names[t] == "" {
		fs.names[t] = fs.scope.private(fs.prefix + naming.Camel(model.BareName(t.Go)))
		fs.todo = append(fs.todo, t)
	}
	return fs.names[t]
}

// flush writes the functions that have been named, and those that they call.
func (fs *functions) flush(parameter, runtimeType string, body func(*model.Type)) {
	for ; len(fs.todo) > 0; fs.todo = fs.todo[1:] {
		t := fs.todo[0]
		fs.line("\nfunc %s(%s *%s.%s, v *%s) {", fs.names[t], parameter, fs.jsonrt(), runtimeType, fs.spell(t.Go))
		body(t)
		fs.line("}")
	}
}

// variable names a variable of the innermost loop.
func (fs *functions) variable(name string) string { return fmt.Sprint(name, fs.depth) }

func (fs *functions) nest() (leave func()) {
	fs.depth++
	return func() { fs.depth-- }
}
