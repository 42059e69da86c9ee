package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ferry-outbox/ferry-go/codec"
)

// JSON frames the output of body, such as [codec.JSON] or a codec from
// ferrygen, with the id of a JSON Schema. The schema's title is the record
// name. Values are not validated against the schema, which may be empty if
// the id is pinned or the codec only decodes.
func JSON[T any](ctx context.Context, client *sr.Client, body codec.Codec[T], schema string, cfg Config) (codec.Codec[T], error) {
	return built(frameJSON(ctx, client, body, schema, cfg))
}

func frameJSON[T any](ctx context.Context, client *sr.Client, body codec.Codec[T], schema string, cfg Config) (framed[T], error) {
	if err := cfg.check(client); err != nil {
		return framed[T]{}, err
	}
	if body == nil {
		return framed[T]{}, errors.New("the codec to frame is nil")
	}
	var root struct {
		Title string `json:"title"`
	}
	if err := json.Unmarshal([]byte(schema), &root); err != nil && cfg.asks() {
		return framed[T]{}, fmt.Errorf("the JSON Schema is not an object: %w", err)
	}
	id, err := cfg.resolve(ctx, client, root.Title, sr.Schema{Type: sr.TypeJSON, Schema: schema, References: cfg.References})
	decode := func(_ int, data []byte) (T, error) { return body.Decode(data) }
	return framed[T]{header(id, nil), body, decode}, err
}
