// Package lossless is encoding/json for values that must come back as they were.
// It refuses what JSON would drop or change without an error: a type when the
// [Codec] is made, a value when it is encoded, and stored data that its type no
// longer holds when it is decoded.
package lossless

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Codec encodes and decodes values of one type. It is safe for concurrent use.
type Codec[T any] struct {
	what string
	traits
}

// For returns the codec of T, or an error that names the field which JSON would
// not keep. what names the values in errors, as in "input".
func For[T any](what string) (Codec[T], error) {
	t, checker := reflect.TypeFor[T](), typeChecker{seen: map[reflect.Type]bool{}}
	if err := checker.check(what, t); err != nil {
		return Codec[T]{}, fmt.Errorf("the %s type %v would not survive JSON: %w", what, t, err)
	}
	return Codec[T]{what, checker.traits}, nil
}

// CallsMethods reports whether encoding or decoding runs a method of the user's.
func (c Codec[T]) CallsMethods() bool { return c.custom }

// Encode returns v as JSON, unless that would not decode to the same value.
func (c Codec[T]) Encode(v T) ([]byte, error) {
	data, err := Marshal(&v)
	if err != nil {
		return nil, fmt.Errorf("the %s cannot be stored as JSON: %w", c.what, err)
	}
	if replacedBytes[T](data) {
		return nil, fmt.Errorf("the %s holds a string that is not UTF-8, which JSON would change: use []byte", c.what)
	}
	if c.dependsOnValue {
		if err := checkValue(reflect.ValueOf(&v)); err != nil {
			return nil, fmt.Errorf("the %s %w", c.what, err)
		}
	}
	return data, nil
}

// Decode returns the value in data, unless T would lose some of it.
func (c Codec[T]) Decode(data []byte) (T, error) {
	var v, none T
	if err := json.Unmarshal(data, &v); err != nil {
		return none, err
	}
	if again, err := Marshal(&v); err == nil && bytes.Equal(again, data) {
		return v, nil
	}
	var stored any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&stored); err != nil {
		return none, err
	}
	if path, problem := findLoss(stored, reflect.TypeFor[T]()); problem != "" {
		slices.Reverse(path)
		return none, fmt.Errorf("%s%.200s %s", c.what, strings.Join(path, ""), problem)
	}
	return v, nil
}

// Marshal is json.Marshal without the escapes for HTML, which would make a
// payload up to six times its size. It checks nothing.
func Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}
