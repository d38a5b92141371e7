// Package hedge cuts tail latency by starting a further run beside a slow one.
//
// The first success wins. The losers are cancelled, and any result they still
// produce is discarded. The delay is fixed, or follows a quantile of recent
// latency. Hedging repeats a call that may have taken effect, so it is only for
// calls that are safe to repeat; a command hedges only if its Spec consents.
package hedge
