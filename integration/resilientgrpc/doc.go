// Package resilientgrpc protects gRPC clients and servers.
//
// [ClientInterceptors] run each method as a command, with the caller's deadline as
// its time limit, retries, and a circuit and bulkhead for each target:
//
//	guard, err := resilientgrpc.NewClientInterceptors(reg, resilientgrpc.Options{Name: "users"})
//	conn, err := grpc.NewClient(target, append(guard.DialOptions(), credentials)...)
//
// They never repeat a side effect. A call that the server may have acted on is
// sent again only if its method is in [Options.ReadOnly] or [Options.Idempotent],
// or declares an idempotency_level in its .proto file. No setting changes that.
//
// A stream is a call until it ends. It can be retried until its caller has been
// given anything, and never afterwards.
//
// [ServerInterceptors] shed a server's excess load through the same layers. On
// both sides, the health service passes untouched. [Status] is a handler's answer
// for a command's error.
package resilientgrpc
