package durable

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// This file finds the data in a stored payload that today's type would lose.
// encoding/json drops it without an error: a field that the type no longer has,
// the end of an array that has shrunk, or the last digits of a number.

// decode returns the value in a stored input or result, unless its type would lose data.
func decode[T any](what string, data []byte) (T, error) {
	var v, none T
	if err := json.Unmarshal(data, &v); err != nil {
		return none, err
	}
	if again, err := marshal(&v); err == nil && bytes.Equal(again, data) {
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
		return none, fmt.Errorf("%s%.200s %s", what, strings.Join(path, ""), problem)
	}
	return v, nil
}

// findLoss says what decoding stored into a t loses, and where, with the innermost
// step of the path first. A type that decodes itself is trusted, which is how a
// program reads an older form on purpose.
func findLoss(stored any, t reflect.Type) (path []string, problem string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if readsItself(t) {
		return nil, ""
	}
	switch stored := stored.(type) {
	case json.Number:
		if !holdsNumber(t, stored) {
			return nil, fmt.Sprintf("has more digits than the type %v holds", t)
		}
	case []any:
		for i, element := range stored {
			if t.Kind() == reflect.Array && i >= t.Len() {
				if !isEmpty(element) {
					return nil, fmt.Sprintf("has more elements than the type %v holds", t)
				}
			} else if path, problem := findLoss(element, elementOf(t)); problem != "" {
				return append(path, "[]"), problem
			}
		}
	case map[string]any:
		return findLossInObject(stored, t)
	}
	return nil, ""
}

func findLossInObject(stored map[string]any, t reflect.Type) (path []string, problem string) {
	var fields []jsonField
	if t.Kind() == reflect.Struct {
		fields = jsonFields(t, nil)
	}
	for name, value := range stored {
		step, inner := "[]", elementOf(t)
		if t.Kind() == reflect.Struct {
			step, inner = "."+name, fieldType(fields, name)
		}
		if inner == nil {
			if !isEmpty(value) {
				return nil, fmt.Sprintf("has the field %.60q, which its type lacks", name)
			}
		} else if path, problem := findLoss(value, inner); problem != "" {
			return append(path, step), problem
		}
	}
	return nil, ""
}

// elementOf returns the type of a container's elements. Those of an interface are interfaces.
func elementOf(t reflect.Type) reflect.Type {
	if k := t.Kind(); k == reflect.Map || k == reflect.Slice || k == reflect.Array {
		return t.Elem()
	}
	return t
}

type jsonField struct {
	name string
	typ  reflect.Type
}

// jsonFields lists the fields of t that JSON decodes, with those of the structs that it embeds.
func jsonFields(t reflect.Type, outer []reflect.Type) (fields []jsonField) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := pointee(f.Type)
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case f.Tag.Get("json") == "-" || slices.Contains(outer, inner) && embedded && name == "":
		case embedded && name == "":
			fields = append(fields, jsonFields(inner, append(outer, t))...)
		case embedded || f.IsExported():
			fields = append(fields, jsonField{cmp.Or(name, f.Name), f.Type})
		}
	}
	return fields
}

// fieldType finds a field as JSON does: by its name, or else ignoring case. It returns nil if there is none.
func fieldType(fields []jsonField, name string) reflect.Type {
	i := slices.IndexFunc(fields, func(f jsonField) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f jsonField) bool { return strings.EqualFold(f.name, name) })
	}
	if i < 0 {
		return nil
	}
	return fields[i].typ
}

// holdsNumber reports whether a t gives back the digits of n. JSON itself refuses an integer that does not fit.
func holdsNumber(t reflect.Type, n json.Number) bool {
	bits := 64
	switch t.Kind() {
	case reflect.Float32:
		bits = 32
	case reflect.Float64, reflect.Interface:
	default:
		return true
	}
	const precision = 256
	rounded, _ := strconv.ParseFloat(n.String(), bits)
	before, _, errBefore := big.ParseFloat(n.String(), 10, precision, big.ToNearestEven)
	after, _, errAfter := big.ParseFloat(strconv.FormatFloat(rounded, 'g', -1, bits), 10, precision, big.ToNearestEven)
	return errBefore == nil && errAfter == nil && before.Cmp(after) == 0
}

// isEmpty reports whether a stored value is null, false, 0, or an empty string, list or object.
func isEmpty(stored any) bool {
	switch stored := stored.(type) {
	case bool:
		return !stored
	case string:
		return stored == ""
	case json.Number:
		return stored == "0"
	case []any:
		return len(stored) == 0
	case map[string]any:
		return len(stored) == 0
	}
	return true
}
