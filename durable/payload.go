package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

const maxDepth = 10_000 // of encoding/json

// marshal is json.Marshal without the escapes for HTML, which would make a
// payload up to six times its size.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// encode turns an input or a result into what is stored. loose is from checkStorable.
func encode[T any](what string, v T, loose bool) (json.RawMessage, error) {
	data, err := marshal(&v)
	if err != nil {
		return nil, fmt.Errorf("the %s cannot be stored as JSON: %w", what, err)
	}
	if len(data) > MaxPayload {
		return nil, fmt.Errorf("%w: the %s is %d bytes as JSON, and the limit is 256 KiB: store it elsewhere and pass a reference", ErrTooLarge, what, len(data))
	}
	// The decoder has a limit that the encoder lacks, and a record adds a level.
	if len(data) >= 2*maxDepth && !json.Valid(slices.Concat([]byte("["), data, []byte("]"))) {
		return nil, fmt.Errorf("%w: the %s is nested %d levels deep or more", ErrTooLarge, what, maxDepth)
	}
	// The encoder writes this escape for a byte that is not UTF-8, and for nothing else.
	if bytes.Contains(data, []byte(`\ufffd`)) && hasInvalidUTF8[T](data) {
		return nil, errors.New("the " + what + " holds a string that is not UTF-8, which JSON would change: use []byte")
	}
	if loose {
		if t := foreignType(reflect.ValueOf(&v)); t != nil {
			return nil, fmt.Errorf("the %s holds the type %v in an interface, and JSON would bring it back as another: use a concrete type or json.RawMessage", what, t)
		}
	}
	return data, nil
}

// hasInvalidUTF8 tells that escape from text which only looks like it: once decoded,
// the replacement character is encoded as itself.
func hasInvalidUTF8[T any](data []byte) bool {
	again, err := reencode[T](data)
	return err == nil && bytes.Count(again, []byte(`\ufffd`)) < bytes.Count(data, []byte(`\ufffd`))
}

// reencode returns what this program would store for the value in data.
func reencode[T any](data []byte) ([]byte, error) {
	var v T
	if err := json.Unmarshal(data, &v); err != nil {
		return nil, err
	}
	return marshal(&v)
}
