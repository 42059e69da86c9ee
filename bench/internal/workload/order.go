// Package workload makes the events that every system carries, and checks what
// comes out of Kafka.
package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

//go:generate go -C ../../.. run ./cmd/ferrygen --outbox orders --store postgres bench/internal/workload

const (
	// Size is the length of every event in JSON.
	Size = 256

	// Keys is how many keys the events usually have.
	Keys = 1000
)

// An Order is the event. It follows from its number alone, so a consumer can
// check it byte for byte.
//
//ferry:event topic=orders key=Customer
type Order struct {
	Seq      int64  `json:"seq"`
	Customer string `json:"customer"`
	Note     string `json:"note"`
}

const (
	seqPrefix = `{"seq":`
	skeleton  = seqPrefix + `,"customer":"","note":""}`
)

var (
	customers = func() (all [Keys]string) {
		for i := range all {
			all[i] = fmt.Sprintf("customer-%04d", i)
		}
		return all
	}()

	// noise is where notes are cut from, so that events hardly compress.
	noise = func() string {
		const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
		random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}()
)

// New returns event number seq of a run whose events take turns among keys keys.
func New(seq, keys int) Order {
	customer := customers[seq%keys]
	length := Size - len(skeleton) - len(strconv.Itoa(seq)) - len(customer)
	start := seq * Size % (len(noise) - Size + 1)
	return Order{Seq: int64(seq), Customer: customer, Note: noise[start : start+length]}
}

// appendJSON is quicker than encoding/json, and equal to it for what New returns.
func (o Order) appendJSON(b []byte) []byte {
	b = strconv.AppendInt(append(b, seqPrefix...), o.Seq, 10)
	b = append(append(b, `,"customer":"`...), o.Customer...)
	b = append(append(b, `","note":"`...), o.Note...)
	return append(b, `"}`...)
}
