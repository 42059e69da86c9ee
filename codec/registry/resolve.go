package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ferry-outbox/ferry-go/codec"
)

// asks reports whether the id has to come from a subject.
func (c Config) asks() bool { return c.ID == 0 && c.Mode != DecodeOnly }

// resolve returns the id to write, or zero if the codec only decodes.
func (c Config) resolve(ctx context.Context, client *sr.Client, record string, schema sr.Schema) (int, error) {
	if !c.asks() {
		return c.ID, c.checkPin(ctx, client, schema.Type)
	}
	subject, err := c.subject(record)
	if err != nil {
		return 0, err
	}
	if c.Mode == Lookup {
		found, err := lookup(ctx, client, subject, schema)
		return found.ID, err
	}
	return register(ctx, client, subject, schema)
}

func (c Config) checkPin(ctx context.Context, client *sr.Client, want sr.SchemaType) error {
	if c.ID == 0 || client == nil {
		return nil
	}
	_, err := fetch(ctx, client, c.ID, want)
	return err
}

func register(ctx context.Context, client *sr.Client, subject string, schema sr.Schema) (int, error) {
	id, err := client.RegisterSchema(ctx, subject, schema, -1, -1)
	if err != nil {
		return 0, fmt.Errorf("register under subject %q: %w", subject, classify(err))
	}
	return id, nil
}

func lookup(ctx context.Context, client *sr.Client, subject string, schema sr.Schema) (sr.SubjectSchema, error) {
	found, err := client.LookupSchema(ctx, subject, schema)
	if err != nil {
		return found, fmt.Errorf("look for the schema under subject %q: %w", subject, classify(err))
	}
	return found, nil
}

func fetch(ctx context.Context, client *sr.Client, id int, want sr.SchemaType) (sr.Schema, error) {
	if client == nil {
		return sr.Schema{}, fmt.Errorf("%w: schema %d is not the pinned one, and there is no client to fetch it", codec.ErrUnavailable, id)
	}
	schema, err := client.SchemaByID(ctx, id)
	if err != nil {
		return schema, fmt.Errorf("fetch schema %d: %w", id, classify(err))
	}
	if schema.Type != want {
		return schema, fmt.Errorf("schema %d is %v, not %v", id, schema.Type, want)
	}
	return schema, nil
}

// classify marks an error as codec.ErrUnavailable, unless it is the registry's
// own verdict on a schema. Bad credentials or a proxy's 404 must not make a
// consumer give up on a good record.
func classify(err error) error {
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok && reply.ErrorCode != 0 {
		switch reply.StatusCode {
		case http.StatusNotFound:
			if sr.IsNotFoundError(reply.ErrorCode) {
				return err
			}
		case http.StatusConflict, http.StatusUnprocessableEntity:
			return err
		}
	}
	return fmt.Errorf("%w: %w", codec.ErrUnavailable, err)
}
