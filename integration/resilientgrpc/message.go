package resilientgrpc

import (
	"reflect"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maker makes empty replies of one type.
type maker struct {
	pointer reflect.Type
	make    func() any
}

// makers remembers the maker for a method's replies, which nearly always have one
// generated type.
type makers struct{ generated atomic.Pointer[maker] }

// of returns the maker of messages just like v, or nil if there is no telling how
// to make one.
func (ms *makers) of(v any) *maker {
	pointer := reflect.TypeOf(v)
	if m := ms.generated.Load(); m != nil && m.pointer == pointer && !reflect.ValueOf(v).IsNil() {
		return m
	}
	messageType := typeOf(v)
	if messageType == nil {
		return nil
	}
	if !reflect.ValueOf(messageType.Zero().Interface()).IsNil() { // a dynamic message carries its own descriptor
		return &maker{pointer, func() any { return messageType.New().Interface() }}
	}
	elem := pointer.Elem()
	m := &maker{pointer, func() any { return reflect.New(elem).Interface() }}
	ms.generated.Store(m)
	return m
}

// typeOf returns the type that makes messages just like v, if there is one.
func typeOf(v any) protoreflect.MessageType {
	message, ok := v.(proto.Message)
	if !ok {
		return nil
	}
	view := message.ProtoReflect()
	if t := reflect.TypeOf(v); !view.IsValid() || t.Kind() != reflect.Pointer || t != reflect.TypeOf(view.Interface()) {
		return nil
	}
	return view.Type()
}
