package gocode

import (
	"fmt"
	"go/types"
	"strings"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/model"
)

// An expr is an addressable Go expression.
type expr string

func (x expr) deref() expr { return "*" + x }

func (x expr) addr() string {
	if pointer, ok := strings.CutPrefix(string(x), "*"); ok {
		return pointer
	}
	return "&" + string(x)
}

func (x expr) operand() expr {
	if strings.HasPrefix(string(x), "*") {
		return "(" + x + ")"
	}
	return x
}

func (x expr) index(i string) expr { return x.operand() + expr("["+i+"]") }

func (x expr) field(name string) expr {
	return expr(strings.TrimPrefix(string(x), "*")).operand() + expr("."+name)
}

// method does not lean on automatic dereferencing, which declared pointer types lack.
func (x expr) method(name string) string { return string(x.operand()) + "." + name }

// as converts x from the type t to a basic type, if they differ.
func (x expr) as(basic types.BasicKind, t types.Type) string {
	if types.Identical(t, types.Typ[basic]) {
		return string(x)
	}
	return fmt.Sprintf("%s(%s)", types.Typ[basic], x)
}

// walk follows a field's path, and returns the embedded pointers on the way too.
func (x expr) walk(path []model.Step) (end expr, pointers []expr) {
	for i, step := range path {
		if x = x.field(step.Name); step.Pointer && i < len(path)-1 {
			pointers = append(pointers, x)
		}
	}
	return x, pointers
}

// present returns the field's value, and the condition under which
// encoding/json writes it, or "" if it always does.
func (f *file) present(owner expr, field model.Field) (value expr, condition string) {
	value, pointers := owner.walk(field.Path)
	var all []string
	for _, p := range pointers {
		all = append(all, string(p)+" != nil")
	}
	t, filled := field.Type.Go, ""
	if field.OmitEmpty {
		if filled = notEmpty(value, t); filled != "" {
			all = append(all, filled)
		}
	}
	if field.OmitZero {
		_, isPointer := t.Underlying().(*types.Pointer)
		if hasMethod := model.HasIsZero(t); !hasMethod || isPointer {
			if set := f.notZero(value, t); set != filled {
				all = append(all, set)
			}
		}
		if model.HasIsZero(t) {
			all = append(all, "!"+value.method("IsZero()"))
		}
	}
	return value, strings.Join(all, " && ")
}

// notEmpty returns "" for a type that omitempty never omits.
func notEmpty(x expr, t types.Type) string {
	switch u := t.Underlying().(type) {
	case *types.Slice, *types.Map, *types.Array:
		return fmt.Sprintf("len(%s) != 0", x)
	case *types.Pointer, *types.Interface:
		return string(x) + " != nil"
	case *types.Basic:
		switch info := u.Info(); {
		case info&types.IsBoolean != 0:
			return x.as(types.Bool, t)
		case info&types.IsString != 0:
			return string(x) + ` != ""`
		case info&(types.IsInteger|types.IsFloat) != 0:
			return string(x) + " != 0"
		}
	}
	return ""
}

func (f *file) notZero(x expr, t types.Type) string {
	switch t.Underlying().(type) {
	case *types.Slice, *types.Map, *types.Pointer, *types.Interface, *types.Signature:
		return string(x) + " != nil"
	case *types.Basic:
		if condition := notEmpty(x, t); condition != "" {
			return condition
		}
	}
	if types.Comparable(t) {
		return fmt.Sprintf("!%s.IsZero(%s)", f.jsonrt(), x)
	}
	if array, ok := t.Underlying().(*types.Array); ok {
		i := fmt.Sprint("i", strings.Count(string(x), "[")+100) // apart from the indices that x already uses
		return fmt.Sprintf("func() bool {\nfor %s := range %s {\nif %s {\nreturn true\n}\n}\nreturn false\n}()", i, x, f.notZero(x.index(i), array.Elem()))
	}
	var parts []string
	for field := range t.Underlying().(*types.Struct).Fields() {
		if field.Name() != "_" {
			parts = append(parts, f.notZero(x.field(field.Name()), field.Type()))
		}
	}
	if len(parts) == 0 {
		return "false"
	}
	return "(" + strings.Join(parts, " || ") + ")"
}
