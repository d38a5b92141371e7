package adapter

import "github.com/resilient/resilient/bulkhead"

// PriorityHeader carries a call's priority to the next hop, unless that is normal.
// In gRPC metadata it is in lower case.
const PriorityHeader = "Resilient-Priority"

// FormatPriority returns the value of [PriorityHeader] for p.
func FormatPriority(p bulkhead.Priority) string {
	switch {
	case p < bulkhead.Normal:
		return "low"
	case p > bulkhead.Normal:
		return "high"
	}
	return "normal"
}

// ParsePriority reads a value of [PriorityHeader]. One that it does not know is normal.
func ParsePriority(value string) bulkhead.Priority {
	switch value {
	case "low":
		return bulkhead.Low
	case "high":
		return bulkhead.High
	}
	return bulkhead.Normal
}
