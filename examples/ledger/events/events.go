// Package events declares the ledger's postings. A transfer is one of each.
package events

//go:generate go run github.com/ferry-outbox/ferry-go/cmd/ferrygen --outbox ledger --store postgres

// Credited says that money has come into an account.
//
//ferry:event topic=postings key=Account
type Credited struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// Debited says that money has left an account.
//
//ferry:event topic=postings key=Account
type Debited struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}
