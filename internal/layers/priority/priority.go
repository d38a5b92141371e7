// Package priority is a temporary name for internal/priority.
package priority

import "github.com/resilient/resilient/internal/priority"

// Priority is priority.Priority.
type Priority = priority.Priority

// The priorities.
const (
	Low    = priority.Low
	Normal = priority.Normal
	High   = priority.High
)

// With and Of are those of internal/priority.
var (
	With = priority.With
	Of   = priority.Of
)
