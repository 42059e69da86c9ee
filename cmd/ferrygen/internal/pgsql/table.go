// Package pgsql designs an outbox's typed PostgreSQL table, and writes the SQL
// that leads from one design to the next.
package pgsql

import (
	"slices"
	"strings"

	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/model"
	"github.com/ferry-outbox/ferry-go/cmd/ferrygen/internal/schema"
)

const (
	// maxEventColumns keeps a row within a page even if no value can be moved out of it.
	maxEventColumns = 250

	// maxTableColumns leaves room under PostgreSQL's 1,600 for Ferry's own.
	maxTableColumns = 1500
)

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// Design returns the table that s's events need, as a successor of s.Table.
// Columns that no event fills any more stay, since older writers still name them.
func Design(s *schema.Snapshot, problems, breaks *model.Problems) schema.Table {
	table := schema.Table{Migrations: s.Table.Migrations, Columns: slices.Clone(s.Table.Columns)}
	for i := range table.Columns {
		table.Columns[i].Indexed = false
	}
	for _, c := range neededColumns(s, problems) {
		i := schema.IndexOf(table.Columns, c.Name)
		if i < 0 {
			if table.Columns = append(table.Columns, c); len(table.Columns) == maxTableColumns+1 {
				problems.Add(c.Field.Pos, "the outbox has more than %d columns; leave fields out with `ferry:\"-\"`", maxTableColumns)
			}
			continue
		}
		if wider, ok := schema.Wider(table.Columns[i].Type, c.Type); ok {
			c.Type = wider
		} else {
			breaks.Add(c.Field.Pos, "column %q would change from %s to %s: pending rows would lose its values and running writers could fail; `ferry:\"name\"` gives the field a new column",
				c.Name, table.Columns[i].Type, c.Type)
		}
		table.Columns[i] = c
	}
	for _, e := range s.Events {
		table.Views = append(table.Views, viewOf(e))
	}
	checkRelations(s, problems)
	return table
}

// neededColumns merges the events' columns by name.
func neededColumns(s *schema.Snapshot, problems *model.Problems) []schema.Column {
	var all []schema.Column
	for _, e := range s.Events {
		event := e.Source.Object.Name()
		if len(e.Columns) > maxEventColumns {
			problems.Add(e.Source.Pos, "%s has %d columns and the limit is %d; leave fields out with `ferry:\"-\"`", event, len(e.Columns), maxEventColumns)
		}
		for _, c := range e.Columns {
			if strings.HasPrefix(c.Name, "ferry_") || slices.Contains(systemColumns, c.Name) {
				problems.Add(c.Field.Pos, "%s: column %q clashes with the names that PostgreSQL and Ferry keep for themselves; choose another with `ferry:\"name\"`", event, c.Name)
			}
			i := schema.IndexOf(all, c.Name)
			if c.Required = false; i < 0 {
				all = append(all, c)
			} else if wider, ok := schema.Wider(all[i].Type, c.Type); ok {
				all[i].Type, all[i].Indexed = wider, all[i].Indexed || c.Indexed
			} else {
				problems.Add(c.Field.Pos, "%s: column %q is %s, which clashes with %s at %s; choose another with `ferry:\"name\"`, or none with `ferry:\"-\"`",
					event, c.Name, c.Type, all[i].Type, model.Place(all[i].Field.Pos))
			}
		}
	}
	return all
}

func viewOf(e *schema.Event) schema.View {
	view := schema.View{Type: e.Type}
	for _, c := range e.Columns {
		view.Columns = append(view.Columns, c.Name)
		if c.Required {
			view.Required = append(view.Required, c.Name)
		}
	}
	return view
}

// checkRelations looks for views whose names are taken, since tables, views and
// indexes share one namespace.
func checkRelations(s *schema.Snapshot, problems *model.Problems) {
	n := names{s.Outbox}
	owners := map[string]string{n.child("pkey"): "the primary key"}
	for _, e := range s.Events {
		for _, c := range e.Columns {
			owners[n.index(c.Name)] = "the index of column " + quote(c.Name)
		}
	}
	for _, e := range s.Events {
		view, event := n.view(e.Type), e.Source.Object.Name()
		if owner, taken := owners[view]; taken {
			problems.Add(e.Source.Pos, "%s: its view %s clashes with %s; choose another name with type=", event, view, owner)
		}
		owners[view] = "that of " + event
	}
}
