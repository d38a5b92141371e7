// Package fallback answers with something else when a call fails.
//
// A fallback gets the call's input and the cause. It answers with a value,
// declines by returning the cause, or fails; then the error matches both its
// own and the cause. [Value] makes one that always gives the same answer.
package fallback
