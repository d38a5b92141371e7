package lossless

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
)

// This file finds the losses that a type cannot tell, and only a value can.

// replacedBytes reports whether the encoder met a byte that is not UTF-8. It
// writes an escape for that and for nothing else: once decoded, the replacement
// character is encoded as itself, while text that only looks like the escape stays.
func replacedBytes[T any](data []byte) bool {
	escape := []byte(`\ufffd`)
	if !bytes.Contains(data, escape) {
		return false
	}
	var v T
	if json.Unmarshal(data, &v) != nil {
		return false
	}
	again, err := Marshal(&v)
	return err == nil && bytes.Count(again, escape) < bytes.Count(data, escape)
}

// checkValue returns what is wrong with v as a predicate, as in "holds the type
// int". v must have been encoded, and so has no cycle.
func checkValue(v reflect.Value) error {
	if !v.IsValid() {
		return nil
	}
	if mayHideFields(v.Type()) && v.CanInterface() {
		if field := hiddenField(v); field != "" {
			return fmt.Errorf("would lose the field %s of %v: %s", field, v.Type(), nameEmbedded)
		}
	}
	if writesItself(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		switch v.Interface().(type) {
		case nil, bool, float64, string, []any, map[string]any:
			return checkValue(v.Elem())
		}
		return fmt.Errorf("holds the type %v in an interface, and JSON would bring it back as another: use a concrete type or json.RawMessage", v.Elem().Type())
	case reflect.Pointer:
		return checkValue(v.Elem())
	case reflect.Map:
		return cmp.Or(checkKeys(v), checkElements(v))
	case reflect.Slice, reflect.Array:
		return checkElements(v)
	case reflect.Struct:
		return checkFieldValues(v)
	}
	return nil
}

// checkKeys sends the keys of the map v through JSON, and looks for each in what comes back.
func checkKeys(v reflect.Value) error {
	if !keysMayChange(v.Type()) {
		return nil
	}
	set := reflect.MapOf(v.Type().Key(), reflect.TypeFor[bool]())
	before, after := reflect.MakeMap(set), reflect.New(set)
	for key := range v.Seq() {
		before.SetMapIndex(key, reflect.ValueOf(true))
	}
	data, err := Marshal(before.Interface())
	if err != nil || json.Unmarshal(data, after.Interface()) != nil || !reflect.DeepEqual(before.Interface(), after.Elem().Interface()) {
		return fmt.Errorf("holds a map key that the methods of %v would bring back as another: use strings or integers", set.Key())
	}
	return nil
}

func checkElements(v reflect.Value) error {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return nil
	}
	for _, element := range v.Seq2() {
		if err := checkValue(element); err != nil {
			return err
		}
	}
	return nil
}

func checkFieldValues(v reflect.Value) error {
	for _, f := range storedFields(v.Type()) {
		if !f.IsExported() && !f.Anonymous {
			continue
		}
		if err := checkValue(v.FieldByIndex(f.Index)); err != nil {
			return err
		}
	}
	return nil
}
