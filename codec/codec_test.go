package codec_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/ferry-outbox/ferry-go/codec"
)

func ExampleJSON() {
	type Order struct {
		ID string `json:"id"`
	}
	c := codec.JSON[Order]()
	data, _ := c.Append(nil, Order{ID: "o-1"})
	order, _ := c.Decode(data)
	fmt.Println(string(data), order.ID)
	// Output: {"id":"o-1"} o-1
}

func ExampleBytes() {
	data, _ := codec.Bytes().Append(nil, []byte("<order/>"))
	fmt.Println(string(data))
	// Output: <order/>
}

func TestAppendKeepsWhatIsThere(t *testing.T) {
	if got, err := codec.JSON[int]().Append([]byte("x"), 1); string(got) != "x1" || err != nil {
		t.Errorf("JSON: %q, %v", got, err)
	}
	if got, err := codec.JSON[float64]().Append([]byte("x"), math.NaN()); string(got) != "x" || err == nil {
		t.Errorf("JSON of NaN: %q, %v", got, err)
	}
	if got, err := codec.Bytes().Append([]byte("x"), []byte{0}); string(got) != "x\x00" || err != nil {
		t.Errorf("Bytes: %q, %v", got, err)
	}
}

func TestDecodeDoesNotKeepItsInput(t *testing.T) {
	data := []byte("abc")
	got, err := codec.Bytes().Decode(data)
	clear(data)
	if string(got) != "abc" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJSONRefusesTrailingData(t *testing.T) {
	if _, err := codec.JSON[int]().Decode([]byte("1 2")); err == nil {
		t.Error("two values decoded as one")
	}
}
