package cloudevents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ferry-outbox/ferry-go/ferry"
)

const prefix = "ce_"

// Config holds the optional attributes.
type Config struct {
	// TypePrefix goes before the event's type, as in "com.example.shop.".
	TypePrefix string

	// DataSchema is the absolute URI of the values' schema.
	DataSchema string

	// KeyAsSubject makes each event's key its subject, if the key is text.
	KeyAsSubject bool

	// Extensions are further attributes. Their names have only a-z and 0-9.
	Extensions map[string]string
}

var (
	extensionName = regexp.MustCompile(`^[a-z0-9]+$`)
	standardNames = []string{"specversion", "id", "source", "type", "time", "subject", "dataschema", "datacontenttype", "data"}
)

// Binary returns the interceptor for [ferry.Route.Interceptors]. The source is
// a URI reference that names the producer, such as "/shop/orders".
//
// The id, type and time are the event's. An attribute that an event already
// has as a header, such as "ce_subject", is kept. An event without a type is
// refused with [ferry.ErrInvalid].
func Binary(source string, cfg Config) (ferry.Interceptor, error) {
	fixed, err := cfg.fixedHeaders(source)
	if err != nil {
		return nil, fmt.Errorf("cloudevents: %w config: %w", ferry.ErrInvalid, err)
	}
	return func(ctx context.Context, msgs []ferry.Message, next func(context.Context) error) error {
		for i := range msgs {
			if err := cfg.describe(&msgs[i], fixed); err != nil {
				return err
			}
		}
		return next(ctx)
	}, nil
}

func (c Config) fixedHeaders(source string) ([]ferry.Header, error) {
	if _, err := url.Parse(source); err != nil || source == "" {
		return nil, errors.New(`the source must be a URI reference, such as "/shop/orders"`)
	}
	fixed := []ferry.Header{{Key: prefix + "specversion", Value: []byte("1.0")}, {Key: prefix + "source", Value: []byte(source)}}
	if c.DataSchema != "" {
		if u, err := url.Parse(c.DataSchema); err != nil || !u.IsAbs() {
			return nil, errors.New("DataSchema must be an absolute URI")
		}
		fixed = append(fixed, ferry.Header{Key: prefix + "dataschema", Value: []byte(c.DataSchema)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Extensions)) {
		if !extensionName.MatchString(name) || slices.Contains(standardNames, name) {
			return nil, fmt.Errorf("extension %q: use a-z and 0-9, and not the name of a standard attribute", name)
		}
		fixed = append(fixed, ferry.Header{Key: prefix + name, Value: []byte(c.Extensions[name])})
	}
	return fixed, nil
}

func (c Config) describe(m *ferry.Message, fixed []ferry.Header) error {
	if _, own := m.Header(prefix + "type"); !own && m.Type == "" {
		return fmt.Errorf("cloudevents: %w event %q: it has no type; set Route.Type", ferry.ErrInvalid, m.ID)
	}
	m.Headers = slices.Grow(m.Headers, len(fixed)+4)
	add := func(key string, value []byte) {
		if _, own := m.Header(key); !own {
			m.Headers = append(m.Headers, ferry.Header{Key: key, Value: value})
		}
	}
	for _, h := range fixed {
		add(h.Key, h.Value)
	}
	add(prefix+"id", []byte(m.ID))
	add(prefix+"type", []byte(c.TypePrefix+m.Type))
	add(prefix+"time", m.Time.UTC().Truncate(time.Millisecond).AppendFormat(nil, time.RFC3339Nano))
	if c.KeyAsSubject && len(m.Key) > 0 && utf8.Valid(m.Key) && !slices.ContainsFunc(m.Key, isControl) {
		add(prefix+"subject", m.Key)
	}
	return nil
}

func isControl(b byte) bool { return b < ' ' || b == 0x7f }
