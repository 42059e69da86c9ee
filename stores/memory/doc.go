// Package memory is an outbox that lives in the process, for demos and tests.
//
// It keeps every promise of [ferry.Store] but durability. Make one with [New],
// enqueue through [Store.Tx] inside a transaction from [Store.Begin], or
// through [Store.NoTx] to commit at once.
//
// [NewInbox] returns an inbox that records ids in the same transactions.
package memory
