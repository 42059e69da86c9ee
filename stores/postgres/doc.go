// Package postgres keeps an outbox, or an inbox, in PostgreSQL.
//
// [Migrate] creates the tables, or [Migrations] prints their SQL for another
// tool. [Open] then returns the [Store] to give to [ferry.New] and to a relay.
// A database holds any number of outboxes, in any schemas.
//
// Enqueue inside your own transaction through [Store.Tx] for pgx, or
// [Store.SQLTx] for database/sql and the libraries built on it. That adds one
// INSERT to the transaction. [Store.NoTx] is for events that belong to no
// transaction.
//
// On the consuming side, [Inbox.Once] records an event's id in the handler's
// transaction, so that a redelivery has no second effect. [Inbox.Record] and
// [Inbox.RecordSQL] do that in a transaction of your own.
//
// Everything works behind PgBouncer in transaction mode, and under any default
// isolation level. [Store.Diagnose] checks the settings that the promises rest on.
package postgres
