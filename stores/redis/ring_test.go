package redis_test

import (
	"errors"
	"strings"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func TestRingIsRefused(t *testing.T) {
	ring := driver.NewRing(&driver.RingOptions{})
	defer ring.Close()
	_, err := redis.Open(t.Context(), ring, "shop", redis.Config{})
	if !errors.Is(err, ferry.ErrInvalid) || !strings.Contains(err.Error(), "Ring") {
		t.Fatal(err)
	}
}
