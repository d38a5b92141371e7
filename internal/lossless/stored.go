package lossless

import (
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
		return findLossInList(stored, t)
	case map[string]any:
		return findLossInObject(stored, t)
	}
	return nil, ""
}

func findLossInList(stored []any, t reflect.Type) (path []string, problem string) {
	for i, element := range stored {
		if t.Kind() == reflect.Array && i >= t.Len() {
			if !isEmpty(element) {
				return nil, fmt.Sprintf("has more elements than the type %v holds", t)
			}
		} else if path, problem := findLoss(element, elementOf(t)); problem != "" {
			return append(path, "[]"), problem
		}
	}
	return nil, ""
}

func findLossInObject(stored map[string]any, t reflect.Type) (path []string, problem string) {
	var fields []flatField
	if t.Kind() == reflect.Struct {
		fields = flatFields(t, nil)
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

// fieldType finds a field as JSON does: by its name, or else ignoring case. It returns nil if there is none.
func fieldType(fields []flatField, name string) reflect.Type {
	i := slices.IndexFunc(fields, func(f flatField) bool { return f.jsonName == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f flatField) bool { return strings.EqualFold(f.jsonName, name) })
	}
	if i < 0 {
		return nil
	}
	return fields[i].Type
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
