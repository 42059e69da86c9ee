package storeurl

import (
	"strings"
	"testing"
	"time"
)

func TestRestOfAPasswordIsNotNamedAsAnOption(t *testing.T) {
	for _, scheme := range []string{"redis", "redis+cluster", "redis+sentinel"} {
		url := scheme + "://127.0.0.1:1?password=aa&Secret=="
		if scheme == "redis+sentinel" {
			url += "&master_name=m"
		}
		_, err := Connect(t.Context(), Config{URL: url, Name: "shop", Timeout: time.Second})
		if err == nil || strings.Contains(err.Error(), "Secret") || !strings.Contains(err.Error(), "%26") {
			t.Errorf("%s: got %v", scheme, err)
		}
	}
}
