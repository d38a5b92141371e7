package lossless

import (
	"encoding/json"
	"reflect"
	"slices"
)

// A struct gets the JSON methods of a type that it embeds, and those know nothing
// of its other fields. Reflection cannot tell such a method from the struct's own,
// so this file sends a value through JSON and looks at what comes back.

const nameEmbedded = "the JSON methods of an embedded type leave it out, so give the embedded field a name"

// mayHideFields reports whether t has JSON methods that may belong to only one of its fields.
func mayHideFields(t reflect.Type) bool { return mayHide(t, nil) }

func mayHide(t reflect.Type, outer []reflect.Type) bool {
	if t.Kind() != reflect.Struct || !hasMethods(t) || slices.Contains(outer, t) {
		return false
	}
	fields := storedFields(t)
	return slices.ContainsFunc(fields, func(f reflect.StructField) bool {
		inner := pointee(f.Type)
		return f.Anonymous && hasMethods(inner) && (len(fields) > 1 || mayHide(inner, append(outer, t)))
	})
}

// hiddenField returns the name of a field that is set in the struct v, and not in
// what JSON makes of v. It is empty if there is none, or if v's methods refuse v.
func hiddenField(v reflect.Value) string {
	before, after := reflect.New(v.Type()), reflect.New(v.Type())
	before.Elem().Set(v)
	data, err := Marshal(before.Interface())
	if err != nil || json.Unmarshal(data, after.Interface()) != nil {
		return ""
	}
	return emptiedField(v, after.Elem())
}

func emptiedField(before, after reflect.Value) string {
	for _, f := range storedFields(before.Type()) {
		was, is := before.FieldByIndex(f.Index), after.FieldByIndex(f.Index)
		switch {
		case holdsNothing(was):
		case holdsNothing(is):
			return f.Name
		case f.Anonymous && mayHideFields(pointee(f.Type)):
			if name := emptiedField(reflect.Indirect(was), reflect.Indirect(is)); name != "" {
				return name
			}
		}
	}
	return ""
}

func holdsNothing(v reflect.Value) bool {
	if k := v.Kind(); k == reflect.Slice || k == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}

// hiddenFieldOfType is hiddenField for a made-up value of t. What it misses is
// found in the first real value.
func hiddenFieldOfType(t reflect.Type) (name string) {
	defer func() { _ = recover() }() // a method may panic on such a value
	v := reflect.New(t).Elem()
	setFields(v)
	return hiddenField(v)
}

// setFields gives a value to each plain field of the struct v, and of those within it.
func setFields(v reflect.Value) {
	for _, f := range storedFields(v.Type()) {
		switch field := v.FieldByIndex(f.Index); {
		case mayHideFields(f.Type), f.Type.Kind() == reflect.Struct && !hasMethods(f.Type):
			setFields(field)
		case !field.CanSet() || hasMethods(pointee(f.Type)):
		case field.CanInt():
			field.SetInt(1)
		case field.CanUint():
			field.SetUint(1)
		case field.CanFloat():
			field.SetFloat(1)
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		case field.Kind() == reflect.String:
			field.SetString("1")
		case field.Kind() == reflect.Slice:
			field.Set(reflect.MakeSlice(f.Type, 1, 1))
		}
	}
}
