// Package conformance checks that a [ferry.Store] keeps its promises.
package conformance
