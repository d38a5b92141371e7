// Package resilienthttp protects HTTP clients and servers.
//
// A [Transport] runs each request as a command, with retries, a race for a read that
// is overdue, and a circuit and bulkhead for each host. It fits under any SDK:
//
//	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api"})
//
// A call lasts until its response's body ends. With [Options.Endpoints], it fails
// over between several places that serve the same API.
//
// It never repeats a side effect. A request is sent again only if its method is
// idempotent, it has an Idempotency-Key, its context is marked [Idempotent], it
// provably never left, or it was refused under [ResendIfRefused]. No setting changes
// that. No response is cached or shared between callers.
//
// A [Middleware] sheds a server's excess load through the same layers, and
// [StatusOf] gives a handler the status for a call that has failed.
package resilienthttp
