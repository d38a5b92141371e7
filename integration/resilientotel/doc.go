// Package resilientotel traces and measures a registry's calls with OpenTelemetry.
//
//	stop, err := resilientotel.Attach(reg)
//
// Each call is one span, named after its command, with its outcome, the number
// of its attempts, and an event for each thing that happened during it. Run and
// the fallback get the span's context, so their spans, and those of commands
// that they call, are its children. A run that several calls share belongs to
// the span of the call that started it; the others have a "collapsed" event.
//
// Counters and gauges are read from the statistics when the metrics are
// collected. The time of calls is recorded as each ends, in its span's context.
package resilientotel
