package lossless

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// This file finds the losses that a type can tell, before any value depends on it.

// traits are what a codec needs to know of a type that has passed.
type traits struct {
	// dependsOnValue means that some of its values survive JSON and others may not.
	dependsOnValue bool
	// custom means that encoding or decoding it calls a method of the user's.
	custom bool
}

type typeChecker struct {
	traits
	seen map[reflect.Type]bool
}

const leaveOut = "tag it `json:\"-\"` to leave it out"

func (c *typeChecker) check(path string, t reflect.Type) error {
	if c.seen[t] {
		return nil
	}
	c.seen[t] = true
	if err := c.checkMethods(path, t); err != nil || writesItself(t) {
		return err
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.check(path, t.Elem())
	case reflect.Map:
		return c.checkMap(path, t)
	case reflect.Slice, reflect.Array:
		return c.check(path+"[]", t.Elem())
	case reflect.Struct:
		return c.checkFields(path, t)
	case reflect.Interface:
		c.dependsOnValue = true
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s is an interface, %v: use a concrete type, or a string for an error", path, t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s is a %v: %s", path, t.Kind(), leaveOut)
	}
	return nil
}

func (c *typeChecker) checkMap(path string, t reflect.Type) error {
	if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !has[encoding.TextUnmarshaler](t.Key()) {
		return fmt.Errorf("%s has keys of the type %v: use strings or integers", path, t.Key())
	}
	c.custom = c.custom || hasMethods(t.Key())
	c.dependsOnValue = c.dependsOnValue || keysMayChange(t)
	if inner := needsAddress(t.Elem()); inner != nil {
		return fmt.Errorf("%s[] is written by a method of *%v, which JSON does not call in a map: make the map's values pointers", path, inner)
	}
	return c.check(path+"[]", t.Elem())
}

// needsAddress returns the type of a part of t that writes itself only through a pointer, or nil.
func needsAddress(t reflect.Type) reflect.Type {
	switch {
	case t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && !has[json.Marshaler](t):
	case writesItself(t):
		return t
	case t.Kind() == reflect.Array:
		return needsAddress(t.Elem())
	case t.Kind() == reflect.Struct:
		for _, f := range storedFields(t) {
			if inner := needsAddress(f.Type); inner != nil && (f.IsExported() || f.Anonymous) {
				return inner
			}
		}
	}
	return nil
}

// keysMayChange reports whether the map type t has keys that the user's methods write or read.
func keysMayChange(t reflect.Type) bool {
	return hasMethods(t.Key()) && t.Key() != reflect.TypeFor[time.Time]()
}

// checkMethods trusts a type that writes and reads itself, unless it only got
// those methods from one of its fields.
func (c *typeChecker) checkMethods(path string, t reflect.Type) error {
	if !hasMethods(t) || t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[json.RawMessage]() {
		return nil
	}
	c.custom = true
	if !readsItself(t) {
		return fmt.Errorf("%s is written by a method of %v, and read by none: add UnmarshalJSON or UnmarshalText", path, t)
	}
	if !mayHideFields(t) {
		return nil
	}
	c.dependsOnValue = true
	if field := hiddenFieldOfType(t); field != "" {
		return fmt.Errorf("%s.%s would be lost: %s", path, field, nameEmbedded)
	}
	return nil
}

func (c *typeChecker) checkFields(path string, t reflect.Type) error {
	names := map[string]bool{}
	for _, f := range flatFields(t, nil) {
		var err error
		switch at := path + "." + f.Name; {
		case f.problem != "":
			err = fmt.Errorf("%s %s", at, f.problem)
		case names[f.jsonName]:
			err = fmt.Errorf("%s has two fields named %q: give one another name in a json tag", path, f.jsonName)
		default:
			names[f.jsonName] = true
			err = c.check(at, f.Type)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// flatField is a field of a struct, or of one that it embeds.
type flatField struct {
	reflect.StructField
	jsonName string
	problem  string // why JSON does not keep it, if it does not
}

// flatFields lists the fields of t as JSON sees them. outer are the structs that embed t.
func flatFields(t reflect.Type, outer []reflect.Type) (fields []flatField) {
	_, protobuf := reflect.PointerTo(t).MethodByName("ProtoReflect") // its unexported fields are bookkeeping
	for _, f := range storedFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := pointee(f.Type)
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		field := flatField{StructField: f, jsonName: name}
		switch {
		case embedded && !f.IsExported() && inner != f.Type:
			field.problem = "is a pointer to an unexported type: embed the struct itself"
		case embedded && name == "" && (inner == t || slices.Contains(outer, inner)):
			field.problem = "embeds itself: give the field a name"
		case embedded && name == "":
			fields = append(fields, flatFields(inner, append(outer, t))...)
			continue
		case !embedded && !f.IsExported() && protobuf:
			continue
		case !embedded && !f.IsExported():
			field.problem = "is not exported: export it, or " + leaveOut
		case name == "":
			field.jsonName = f.Name
		}
		fields = append(fields, field)
	}
	return fields
}

// storedFields leaves out the fields that hold nothing, and those left out on purpose.
func storedFields(t reflect.Type) (fields []reflect.StructField) {
	for f := range t.Fields() {
		if f.Type.Size() > 0 && f.Name != "_" && f.Tag.Get("json") != "-" {
			fields = append(fields, f)
		}
	}
	return fields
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

func hasMethods(t reflect.Type) bool { return writesItself(t) || readsItself(t) }
