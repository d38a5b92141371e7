// Package resilienthttp protects HTTP clients and servers.
//
// A [Transport] runs each request as a command, with a time limit, retries, and a
// circuit and bulkhead for each host:
//
//	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api"})
//
// It never repeats a side effect. A request is sent again only if its method is
// idempotent, it has an Idempotency-Key, its context is marked [Idempotent], or it
// provably never left. No setting changes that. Nothing is buffered, cached or
// shared between callers.
//
// A [Middleware] sheds a server's excess load through the same layers.
package resilienthttp
