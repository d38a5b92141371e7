package durable

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"
)

// This file finds what encoding/json would drop or change without an error. All
// that a type can tell is refused at registration, before any job depends on it.

// shape is what is known of the type of an input or a result.
type shape struct {
	seen map[reflect.Type]bool
	// loose means that it holds an empty interface, so each value needs a look.
	loose bool
	// custom means that encoding or decoding it calls a method of the user's.
	custom bool
}

// checkStorable refuses a type that would not come back from JSON as it was.
func checkStorable[T any](what string) (shape, error) {
	s := shape{seen: map[reflect.Type]bool{}}
	if err := s.check(what, reflect.TypeFor[T]()); err != nil {
		return s, fmt.Errorf("the %s type %v would not survive JSON: %w", what, reflect.TypeFor[T](), err)
	}
	return s, nil
}

func (s *shape) check(path string, t reflect.Type) error {
	if s.seen[t] {
		return nil
	}
	s.seen[t] = true
	trusted := t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[json.RawMessage]()
	if !trusted && (writesItself(t) || readsItself(t) || t.Kind() == reflect.Map && readsItself(t.Key())) {
		s.custom = true
	}
	if writesItself(t) {
		return checkMethods(path, t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.check(path, t.Elem())
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !has[encoding.TextUnmarshaler](t.Key()) {
			return fmt.Errorf("%s has keys of the type %v: use strings or integers", path, t.Key())
		}
		return s.check(path+"[]", t.Elem())
	case reflect.Slice, reflect.Array:
		return s.check(path+"[]", t.Elem())
	case reflect.Struct:
		return s.checkFields(path, t, map[string]bool{}, nil)
	case reflect.Interface:
		s.loose = true
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s is an interface, %v: use a concrete type, or a string for an error", path, t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s is a %v: %s", path, t.Kind(), leaveOut)
	}
	return nil
}

const leaveOut = "tag it `json:\"-\"` to leave it out"

// checkFields notes the fields' JSON names in names, which t shares with the structs that embed it.
func (s *shape) checkFields(path string, t reflect.Type, names map[string]bool, outer []reflect.Type) error {
	_, protobuf := reflect.PointerTo(t).MethodByName("ProtoReflect") // its unexported fields are bookkeeping
	for f := range storedFields(t) {
		at, inner := path+"."+f.Name, pointee(f.Type)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		var err error
		switch {
		case embedded && !f.IsExported() && inner != f.Type:
			err = fmt.Errorf("%s is a pointer to an unexported type: embed the struct itself", at)
		case embedded && name == "" && (inner == t || slices.Contains(outer, inner)):
			err = fmt.Errorf("%s embeds itself: give the field a name", at)
		case embedded && name == "":
			err = s.checkFields(path, inner, names, append(outer, t))
		case !embedded && !f.IsExported():
			if !protobuf {
				err = fmt.Errorf("%s is not exported: export it, or %s", at, leaveOut)
			}
		case names[cmp.Or(name, f.Name)]:
			err = fmt.Errorf("%s has two fields named %q: give one another name in a json tag", path, cmp.Or(name, f.Name))
		default:
			names[cmp.Or(name, f.Name)] = true
			err = s.check(at, f.Type)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkMethods trusts a type that writes and reads itself, unless it only got
// those methods from one of its fields.
func checkMethods(path string, t reflect.Type) error {
	if !readsItself(t) {
		return fmt.Errorf("%s is written by a method of %v, and read by none: add UnmarshalJSON or UnmarshalText", path, t)
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := slices.Collect(storedFields(t))
	for _, f := range fields {
		if len(fields) > 1 && f.Anonymous && writesItself(f.Type) && writtenAlike(t, f.Type) {
			return fmt.Errorf("%s embeds %v, whose method writes none of its other fields: give the field a name", path, f.Type)
		}
	}
	return nil
}

// writtenAlike reports whether the zero values of two types have one JSON form, and it is no object.
func writtenAlike(a, b reflect.Type) (alike bool) {
	defer func() { _ = recover() }() // a method may panic on a zero value
	first, err := marshal(reflect.New(a).Interface())
	second, _ := marshal(reflect.New(b).Interface())
	return err == nil && bytes.Equal(first, second) && first[0] != '{'
}

// storedFields leaves out the fields that hold nothing, and those left out on purpose.
func storedFields(t reflect.Type) iter.Seq[reflect.StructField] {
	return func(yield func(reflect.StructField) bool) {
		for f := range t.Fields() {
			if f.Type.Size() > 0 && f.Name != "_" && f.Tag.Get("json") != "-" && !yield(f) {
				return
			}
		}
	}
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func has[Method any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Method]())
}

func writesItself(t reflect.Type) bool {
	return has[json.Marshaler](t) || has[encoding.TextMarshaler](t)
}

func readsItself(t reflect.Type) bool {
	return has[json.Unmarshaler](t) || has[encoding.TextUnmarshaler](t)
}

// foreignType returns the type of a value in an interface within v that JSON
// would decode as another, or nil. v must have been encoded, and so has no cycle.
func foreignType(v reflect.Value) (found reflect.Type) {
	if !v.IsValid() || writesItself(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		switch v.Interface().(type) {
		case nil, bool, float64, string, []any, map[string]any:
			return foreignType(v.Elem())
		}
		return v.Elem().Type()
	case reflect.Pointer:
		return foreignType(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for _, element := range v.Seq2() {
			found = foreignType(element)
			if found != nil {
				break
			}
		}
	case reflect.Struct:
		for f := range storedFields(v.Type()) {
			if found == nil && (f.IsExported() || f.Anonymous) {
				found = foreignType(v.FieldByIndex(f.Index))
			}
		}
	}
	return found
}
