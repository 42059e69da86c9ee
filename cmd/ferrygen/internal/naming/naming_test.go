package naming

import (
	"strings"
	"testing"
)

// These names end up in users' databases and source, so they must never change.
func TestDerivedNamesAreKept(t *testing.T) {
	long := strings.Repeat("a", 53)
	for _, tt := range [][2]string{
		{Snake("HTTPOrderPlaced.v2"), "http_order_placed_v2"},
		{Snake("order.Placed"), "order_placed"},
		{Snake("GrößeÄndern"), "größe_ändern"},
		{Camel("order-events_2"), "OrderEvents2"},
		{Dir("order-events", "pg"), "ordereventspg"},
		{ASCII("a.b-c_d"), "a.b-c_d"},
		{ASCII("a/b"), "a_b_c14cddc0"},
		{Fit(long + "0123456789"), long + "0123456789"},
		{Fit(long + "ä123456789"), long + "_5c74cc7e"},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %q, want %q", tt[0], tt[1])
		}
	}
}
