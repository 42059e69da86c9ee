// Package mongo keeps an outbox, or an inbox, in a MongoDB replica set.
//
// [Migrate] creates the collections. [Open] then returns the [Store] to give to
// [ferry.New] and to a relay. A database holds any number of outboxes.
//
// Enqueue inside your own transaction through [Store.Tx]. That adds one insert
// to the transaction, and no document that other writers share. [Store.NoTx] is
// for events that belong to no transaction.
//
// On the consuming side, [Inbox.Once] records an event's id in the handler's
// transaction, so that a redelivery has no second effect.
//
// [Store.Diagnose] checks the settings that the promises rest on.
package mongo
