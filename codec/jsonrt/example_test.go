package jsonrt_test

import (
	"fmt"

	"github.com/ferry-outbox/ferry-go/codec/jsonrt"
)

// This is the kind of code that ferrygen writes for struct{ ID string }.
func Example() {
	e := jsonrt.NewEncoder(nil)
	e.Open('{')
	e.Raw(`"ID":`)
	e.String("o-1")
	e.Close('}')
	data, err := e.Finish()
	fmt.Println(string(data), err)

	var id string
	d := jsonrt.NewDecoder(data)
	if d.Open('{') {
		for d.More() {
			switch d.Field("ID") {
			case "ID":
				jsonrt.String(&d, &id)
			default:
				d.Skip()
			}
		}
	}
	fmt.Println(id, d.Finish())
	// Output:
	// {"ID":"o-1"} <nil>
	// o-1 <nil>
}
