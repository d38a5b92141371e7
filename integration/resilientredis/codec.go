package resilientredis

import (
	"crypto/sha256"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// codec turns cached values into bytes and back.
type codec[T any] struct {
	marshal   func(T) ([]byte, error)
	unmarshal func([]byte) (T, error)
	// field is where a hash keeps values of this shape. JSON would read an entry
	// with a renamed field without an error, and leave that field empty. With a field
	// for each shape, old and new programs also keep their entries during a rollout.
	field string
}

func newCodec[T any](marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) (codec[T], error) {
	if (marshal == nil) != (unmarshal == nil) {
		return codec[T]{}, errors.New("give both CacheOptions.Marshal and Unmarshal, or neither")
	}
	s := shape{asJSON: marshal == nil}
	s.describe(reflect.TypeFor[T]())
	c := codec[T]{marshal: marshal, unmarshal: unmarshal, field: fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(s.text, s.asJSON)))}
	if !s.asJSON {
		return c, nil
	}
	if s.lost != "" {
		return c, fmt.Errorf("JSON would lose %s: export it, tag it `json:\"-\"`, or give CacheOptions.Marshal and Unmarshal", s.lost)
	}
	c.marshal = func(value T) ([]byte, error) { return json.Marshal(&value) }
	c.unmarshal = func(data []byte) (value T, err error) {
		err = json.Unmarshal(data, &value)
		return value, err
	}
	return c, nil
}

// shape describes a type by what is stored of it, and not by its name.
type shape struct {
	asJSON bool
	text   []byte
	seen   []reflect.Type
	lost   string // something that JSON would leave out
}

func (s *shape) describe(t reflect.Type) {
	if i := slices.Index(s.seen, t); i >= 0 {
		s.text = fmt.Appendf(s.text, "#%d;", i)
		return
	}
	s.seen = append(s.seen, t)
	if s.asJSON && encodesItself(t) {
		s.text = fmt.Appendf(s.text, "%v;", t)
		return
	}
	s.text = fmt.Appendf(s.text, "%v(", t.Kind())
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			s.describeField(t, field)
		}
	case reflect.Map:
		s.describe(t.Key())
		s.describe(t.Elem())
	case reflect.Array:
		s.text = fmt.Append(s.text, t.Len())
		s.describe(t.Elem())
	case reflect.Pointer, reflect.Slice:
		s.describe(t.Elem())
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		s.lost = "a value of type " + t.String()
	}
	s.text = append(s.text, ')')
}

func (s *shape) describeField(of reflect.Type, field reflect.StructField) {
	tag := field.Tag.Get("json")
	switch {
	case field.Name == "_" || s.asJSON && tag == "-":
	case field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct:
		s.text = fmt.Appendf(s.text, "%s %q ", field.Name, tag)
		s.describe(field.Type)
	default:
		s.lost = fmt.Sprintf("the field %s of %v", field.Name, of)
	}
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
