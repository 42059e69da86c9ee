package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ferry-outbox/ferry-go/ferry"
)

func parseRecord(line []byte) (e ferry.Event[[]byte], err error) {
	record := bytes.TrimLeft(line, " \t\r")
	if record[0] != '{' {
		return e, fmt.Errorf(`expected one JSON object, such as {"topic":"orders","value":1}, but the line starts with %.20q`, record)
	}
	if !json.Valid(record) {
		return e, syntaxError(line)
	}
	hasValue := false
	err = members(record, func(name string, value []byte) (err error) {
		switch name {
		case "topic":
			e.Topic, err = text(value)
		case "id":
			e.ID, err = text(value)
		case "type":
			e.Type, err = text(value)
		case "key":
			e.Key, err = nullableBytes(value)
		case "headers":
			e.Headers, err = parseHeaders(value)
		case "value":
			e.Value, e.Tombstone, hasValue = value, isNull(value), true
		default:
			err = errors.New("unknown field; the fields are topic, key, value, headers, id and type")
		}
		return err
	})
	switch {
	case err != nil:
		return e, err
	case e.Topic == "":
		return e, errors.New(`"topic" is missing or empty`)
	case !hasValue:
		return e, errors.New(`"value" is missing; for a tombstone, write "value":null`)
	}
	return e, nil
}

func syntaxError(line []byte) error {
	err := json.Unmarshal(line, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not JSON at byte %d: %w; each line must be one whole record", syntax.Offset, err)
	}
	return err
}

func parseHeaders(value []byte) (headers []ferry.Header, err error) {
	switch value[0] {
	case 'n':
		return nil, nil
	case '{':
		err = members(value, func(name string, value []byte) error {
			content, err := nullableBytes(value)
			headers = append(headers, ferry.Header{Key: name, Value: content})
			return err
		})
		if errors.Is(err, errRepeated) {
			err = fmt.Errorf(`%w; to repeat a header, use a list of {"key":...,"value":...}`, err)
		}
		return headers, err
	case '[':
		var items []json.RawMessage
		if err := json.Unmarshal(value, &items); err != nil {
			return nil, err
		}
		for i, item := range items {
			h, err := parseHeader(item)
			if err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
			headers = append(headers, h)
		}
		return headers, nil
	}
	return nil, errors.New(`expected an object, or a list of {"key":...,"value":...}`)
}

var errHeaderShape = errors.New(`expected {"key":...,"value":...}`)

func parseHeader(item []byte) (h ferry.Header, err error) {
	if item[0] != '{' {
		return h, errHeaderShape
	}
	given := 0
	err = members(item, func(name string, value []byte) (err error) {
		switch {
		case name == "key" && !isNull(value):
			h.Key, err = text(value)
		case name == "value":
			h.Value, err = nullableBytes(value)
		default:
			return errHeaderShape
		}
		given++
		return err
	})
	if err == nil && given < 2 {
		err = errHeaderShape
	}
	return h, err
}
