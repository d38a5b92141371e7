package resilientredis

import (
	"crypto/sha256"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/resilient/resilient/internal/lossless"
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
	asJSON, err := lossless.For[T]("result")
	if err != nil {
		return c, fmt.Errorf("%w, or give CacheOptions.Marshal and Unmarshal", err)
	}
	c.marshal, c.unmarshal = asJSON.Encode, asJSON.Decode
	return c, nil
}

// shape describes a type by what is stored of it, and not by its name.
type shape struct {
	asJSON bool
	text   []byte
	seen   []reflect.Type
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
			s.describeField(field)
		}
	case reflect.Map:
		s.describe(t.Key())
		s.describe(t.Elem())
	case reflect.Array:
		s.text = fmt.Append(s.text, t.Len())
		s.describe(t.Elem())
	case reflect.Pointer, reflect.Slice:
		s.describe(t.Elem())
	}
	s.text = append(s.text, ')')
}

func (s *shape) describeField(field reflect.StructField) {
	tag := field.Tag.Get("json")
	switch {
	case field.Name == "_" || s.asJSON && tag == "-":
	case field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct:
		s.text = fmt.Appendf(s.text, "%s %q ", field.Name, tag)
		s.describe(field.Type)
	}
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
