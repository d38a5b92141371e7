// Package resilient protects a service from its dependencies. It gives an outbound
// call a time limit, a circuit breaker and a bulkhead, and if you want them retry, a
// cache, request collapsing and a fallback. Settings can change while calls run.
//
// This package has only the errors that the others share. Start with one of these:
//
//   - [github.com/resilient/resilient/integration/resilienthttp] has an
//     *http.Client for your own code or an SDK, and a middleware for servers.
//   - [github.com/resilient/resilient/integration/resilientgrpc] has the same for gRPC.
//   - [github.com/resilient/resilient/command] protects any other function.
//   - [github.com/resilient/resilient/durable] runs jobs that survive a restart.
//   - [github.com/resilient/resilient/integration/admin] serves the dashboard.
//
// A command is made of layers, and each is a package that also works alone: timeout,
// circuit, bulkhead, retrypolicy, hedge, ratelimit, cache, collapser, fallback and
// chaos. Package config holds their settings, and package events tells what they did.
package resilient
