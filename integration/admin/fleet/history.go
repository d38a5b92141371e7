package fleet

import (
	"math"
	"slices"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// extendHistories puts the steps of an earlier status before those that status has.
func extendHistories(status, earlier *adminapi.Status) {
	before := make(map[string]*adminapi.History, len(earlier.Commands))
	for i := range earlier.Commands {
		before[earlier.Commands[i].Name] = earlier.Commands[i].History
	}
	for i := range status.Commands {
		extend(status.Commands[i].History, before[status.Commands[i].Name])
	}
	extend(status.Summary.History, earlier.Summary.History)
}

// extend leaves an empty history as it is: that means nothing happened in any step.
func extend(h, earlier *adminapi.History) {
	if h == nil || earlier == nil || len(h.Succeeded) == 0 || h.StepSeconds <= 0 {
		return
	}
	overlap := len(h.Succeeded) - int(math.Round(h.End.Sub(earlier.End).Seconds()/h.StepSeconds))
	if overlap < 0 {
		return
	}
	join := func(old, latest []uint32) []uint32 {
		all := slices.Concat(old[:max(len(old)-overlap, 0)], latest)
		return all[max(len(all)-max(h.Steps, 0), 0):]
	}
	h.Succeeded, h.Degraded, h.Failed = join(earlier.Succeeded, h.Succeeded), join(earlier.Degraded, h.Degraded), join(earlier.Failed, h.Failed)
}

// mergeHistories lines the histories up by their last steps, which all ended within
// one step of now, whatever the processes' clocks say. A step's latency is the greatest.
func mergeHistories(all []*adminapi.History) (merged *adminapi.History) {
	sum := func(a, b uint32) uint32 { return a + b }
	for _, h := range all {
		if h == nil {
			continue
		}
		if merged == nil {
			merged = &adminapi.History{StepSeconds: h.StepSeconds, Steps: h.Steps, Succeeded: []uint32{}, Degraded: []uint32{}, Failed: []uint32{}}
		}
		if h.End.After(merged.End) {
			merged.End = h.End
		}
		merged.Succeeded = mergeSteps(merged.Succeeded, h.Succeeded, sum)
		merged.Degraded = mergeSteps(merged.Degraded, h.Degraded, sum)
		merged.Failed = mergeSteps(merged.Failed, h.Failed, sum)
		merged.P99MS = mergeSteps(merged.P99MS, h.P99MS, math.Max)
		merged.Circuit = mergeSteps(merged.Circuit, h.Circuit, worseCircuit)
	}
	return merged
}

func mergeSteps[T any](into, steps []T, merge func(a, b T) T) []T {
	if len(steps) > len(into) {
		into = append(make([]T, len(steps)-len(into), len(steps)), into...)
	}
	last := into[len(into)-len(steps):]
	for i, step := range steps {
		last[i] = merge(last[i], step)
	}
	return into
}
