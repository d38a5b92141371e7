// Package hedge starts a further run beside a slow one.
//
// The first success wins. The losers are cancelled, and any result they still
// produce is discarded. Hedging repeats a call that may have taken effect, so it is only
// for calls that are safe to repeat; a command hedges only if its Spec consents.
//
// There are two rules for when a further run starts. [Settings.Enabled] cuts the tail of
// latency: it hedges after a fixed delay, or a quantile of recent latency.
//
// [Settings.Overdue] rescues calls that hang, and adds next to no load otherwise. A run
// is overdue at twice its route's slowest recent success, and not before 100ms; with no
// history, after 10s or half of the call's time. Another then starts, up to four in all,
// if a later call of the route has been answered. If none has, the dependency may be
// overloaded or paused, so only one call of a [Host] is raced at a time, with growing waits.
package hedge
