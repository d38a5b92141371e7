package admin

import (
	"slices"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	// enoughCalls is how many calls a command is judged by. If fewer are recent,
	// earlier ones are added.
	enoughCalls = 5
	// longWait is the least that a caller must wait for its cancellation to count by itself.
	longWait = time.Second
)

// outcomes sorts the calls of a period, whose runs took the given times.
func outcomes(c *counts, runs *command.Histogram) adminapi.Outcomes {
	o := adminapi.Outcomes{
		Succeeded: uint64(c[events.CallSucceeded]), Covered: uint64(c[events.CallDegraded]),
		Failed: uint64(c[events.CallFailed]), Canceled: uint64(c[events.CallCanceled]),
	}
	if o.Canceled > 0 {
		o.GaveUp = gaveUp(o, runs)
		o.Canceled -= o.GaveUp
	}
	return o
}

// gaveUp estimates how many of the canceled calls waited in vain, which is all
// that a dependency that hangs shows of itself to callers who cancel. Callers
// also cancel for reasons of their own, such as a race that another call won, but
// then neither nearly always nor only after an unusually long wait.
func gaveUp(o adminapi.Outcomes, runs *command.Histogram) uint64 {
	ended := o.Succeeded + o.Canceled // rejections say nothing about the wait
	if o.Canceled*10 >= ended*9 && (o.Canceled >= enoughCalls || runs.Quantile(0.5) >= longWait) {
		return o.Canceled
	}
	unusual := max(longWait, 4*runs.Quantile(0.1))
	for bound, quicker := range runs.Cumulative() {
		if bound >= unusual {
			return min(o.Canceled, runs.Count()-quicker)
		}
	}
	return 0
}

// health applies the rules that docs/dashboard.md lists. The impact is of use
// only with a troubled state.
func (v *vitals) health() (adminapi.Health, adminapi.Impact) {
	o := v.judged
	// Retries and cache misses can hide failures from callers, but not from the operator.
	hidden := share(float64(v.recent[events.AttemptFailed])+float64(v.recent[events.CacheStoreFailed]), float64(v.lately.Calls()))
	stuck := v.Abandoned > 0 && v.lately.Calls() == 0
	switch {
	case o.AffectedRate() >= 0.25, v.rejectsAll() && o.Covered == 0:
		return adminapi.Failing, adminapi.Affected
	case o.AffectedRate() >= 0.01:
		return adminapi.Degraded, adminapi.Affected
	case o.ErrorRate() >= 0.01:
		return adminapi.Degraded, adminapi.Covered
	case hidden >= 0.1, stuck, v.Circuit != circuit.Closed, v.Shedding > 0, slices.ContainsFunc(v.Endpoints, isPassedOver):
		return adminapi.Degraded, adminapi.Unaffected
	case o.Calls() > 0, v.recent[events.CallPutOff] > 0, v.InFlight > 0, v.Streams > 0:
		return adminapi.Healthy, adminapi.Unaffected
	}
	return adminapi.Idle, adminapi.Unaffected
}

// rejectsAll reports whether the command's circuits are forced open, or its only one
// is open and acts on that.
func (v *vitals) rejectsAll() bool {
	return v.mode == circuit.ForceOpen || v.Circuit == circuit.Open && len(v.Partitions) == 0 && v.mode != circuit.Observe
}

// verdict returns a command that has only what its rank and a summary need.
func (v *vitals) verdict() adminapi.Command {
	health, callers := v.health()
	c := adminapi.Command{Name: v.Name, Rate: v.rate(), Health: health, Outcomes: v.judged, HadErrors: v.hadErrors}
	if health.IsTroubled() {
		c.Trouble = &adminapi.Trouble{Since: v.began[callers.Rank()], Callers: callers, Error: v.cause()}
	}
	return c
}

// cause returns the last error if it has a part in the present trouble: it came since
// that began, or it is that of a call by which the command is judged.
func (v *vitals) cause() *adminapi.LastError {
	last, from := v.track.lastError.Load(), v.began[adminapi.Unaffected.Rank()]
	if v.judgedFrom.Before(from) {
		from = v.judgedFrom
	}
	if last == nil || v.mode == circuit.ForceOpen || last.Time.Before(from.Add(-errorEvery)) {
		return nil
	}
	return last
}

func isPassedOver(e command.EndpointStats) bool { return e.Doubted && !e.Drained }

func share(part, whole float64) float64 { return part / max(whole, 1) }
