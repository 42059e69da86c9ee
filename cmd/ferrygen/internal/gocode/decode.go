package gocode

import (
	"go/types"
	"strconv"
	"strings"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/model"
)

// A decoder writes code that fills values from the *jsonrt.Decoder d.
type decoder struct{ functions }

func (g *decoder) flush() {
	g.functions.flush("d", "Decoder", func(t *model.Type) { g.structure("*v", t) })
}

func (g *decoder) value(x expr, t *model.Type) {
	if t.Decode == model.NoHook && g.hasFunction(t) {
		g.line("%s(d, %s)", g.function(t), x.addr())
	} else {
		g.structure(x, t)
	}
}

func (g *decoder) structure(x expr, t *model.Type) {
	switch t.Go.Underlying().(type) {
	case *types.Pointer, *types.Slice, *types.Map:
		if t.Decode != model.JSONHook {
			g.body.WriteString("if d.Null() {\n" + string(x) + " = nil\n} else ")
			g.nonNull(x, t)
			return
		}
	}
	switch {
	case t.Decode != model.NoHook:
		g.hook(x, t)
	case t.Kind == model.Array:
		g.array(x, t)
	case t.Kind == model.Struct:
		g.members(x, t)
	default:
		g.scalar(x, t)
	}
}

// nonNull writes what follows an else.
func (g *decoder) nonNull(x expr, t *model.Type) {
	switch {
	case t.Decode != model.NoHook:
		g.line("{")
		g.hook(x, t)
		g.line("}")
	case t.Kind == model.Pointer:
		g.line("{\n%s.Alloc(%s)", g.jsonrt(), x.addr())
		g.value(x.deref(), t.Elem)
		g.line("}")
	case t.Kind == model.Slice:
		g.slice(x, t)
	default:
		g.entries(x, t)
	}
}

func (g *decoder) hook(x expr, t *model.Type) {
	if t.Decode == model.JSONHook {
		g.line("d.JSON(%s)", x.method("UnmarshalJSON"))
	} else {
		g.line("d.Text(%s)", x.method("UnmarshalText"))
	}
}

func (g *decoder) scalar(x expr, t *model.Type) {
	switch t.Kind {
	case model.Bool:
		g.line("%s.Bool(d, %s)", g.jsonrt(), x.addr())
	case model.Int, model.Uint:
		g.line("%s.Int(d, %s)", g.jsonrt(), x.addr())
	case model.Float:
		g.line("%s.Float(d, %s, %d)", g.jsonrt(), x.addr(), t.Bits)
	case model.String:
		g.line("%s.String(d, %s)", g.jsonrt(), x.addr())
	case model.Number:
		g.line("d.Number(%s)", x.addr())
	default:
		g.line("%s = d.Any()", x)
	}
}

func (g *decoder) slice(x expr, t *model.Type) {
	defer g.nest()()
	i, item, base64 := g.variable("i"), expr(g.variable("item")), ""
	if t.IsBytes() {
		base64 = "!" + g.jsonrt() + ".Bytes(d, " + x.addr() + ") && "
	}
	g.line("if %sd.Open('[') {\n%s := 0\nfor ; d.More(); %[2]s++ {", base64, i)
	g.line("%s := %s.Item(%s, %s)", item, g.jsonrt(), x.addr(), i)
	g.value(item.deref(), t.Elem)
	g.line("}\n%s.Trim(%s, %s)\n}", g.jsonrt(), x.addr(), i)
}

func (g *decoder) array(x expr, t *model.Type) {
	defer g.nest()()
	i := g.variable("i")
	g.line("if d.Open('[') {\n%s := 0\nfor ; d.More(); %[1]s++ {\nif %[1]s >= len(%s) {\nd.Skip()\ncontinue\n}", i, x)
	g.value(x.index(i), t.Elem)
	g.line("}\n%s.ZeroFrom(%s, %s)\n}", g.jsonrt(), x.index(":"), i)
}

func (g *decoder) entries(x expr, t *model.Type) {
	defer g.nest()()
	key, item := expr(g.variable("k")), expr(g.variable("item"))
	g.line("if d.Open('{') {\n%s.AllocMap(%s)\nfor d.More() {", g.jsonrt(), x.addr())
	g.line("%s, %s := %s.Entry(%s)", key, item, g.jsonrt(), x)
	switch {
	case t.Key.Decode != model.NoHook:
		g.hook(key, t.Key)
	case t.Key.Kind == model.String:
		g.line("%s.String(d, %s)", g.jsonrt(), key.addr())
	default:
		g.line("%s.IntKey(d, %s)", g.jsonrt(), key.addr())
	}
	g.value(item, t.Elem)
	g.line("%s = %s\n}\n}", x.index(string(key)), item)
}

func (g *decoder) members(x expr, t *model.Type) {
	if len(t.Fields) == 0 {
		g.line("_ = %s", x.addr()) // x may be a variable that nothing else uses
	}
	names := make([]string, len(t.Fields))
	for i, field := range t.Fields {
		names[i] = strconv.Quote(field.Name)
	}
	g.line("if d.Open('{') {\nfor d.More() {\nswitch d.Field(%s) {", strings.Join(names, ", "))
	for i, field := range t.Fields {
		g.line("case %s:", names[i])
		value, pointers := x.walk(field.Path)
		for _, p := range pointers {
			g.line("%s.Alloc(%s)", g.jsonrt(), p.addr())
		}
		if field.Quoted {
			g.line("d.Unquote()")
		}
		g.value(value, field.Type)
	}
	g.line("default:\nd.Skip()\n}\n}\n}")
}
