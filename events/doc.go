// Package events says what commands did, as it happens.
//
// Every call ends in exactly one of [CallSucceeded], [CallDegraded],
// [CallFailed], [CallCanceled] and [CallPutOff]; other kinds tell what happened during it.
// State changes, of circuits and settings, are delivered in the order they
// happened. An event never holds an input, key or result.
//
// [Bus.Subscribe] gives a channel that can never slow a call, and drops what
// its reader does not keep up with. [Bus.Observe] runs a function in the call
// itself, with its context, and misses nothing. For counts, read a command's
// statistics: they do not depend on the bus.
package events
