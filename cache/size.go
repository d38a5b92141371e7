package cache

import "reflect"

// lengthOf returns a function that gives the length of a T, if T is a kind of
// string or byte slice, and otherwise nil.
func lengthOf[T any]() func(T) int {
	t := reflect.TypeFor[T]()
	isBytes := t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	if !isBytes && t.Kind() != reflect.String {
		return nil
	}
	return func(value T) int { return reflect.ValueOf(value).Len() }
}
