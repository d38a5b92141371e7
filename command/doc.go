// Package command protects a service from a dependency.
//
// Wrap an outbound call in a [Command] and it runs behind a timeout, a circuit
// breaker and a bulkhead, with a cache, retries, a fallback and more if asked:
//
//	reg := command.NewRegistry()
//	getUser := command.Must(command.New(reg, command.Spec[int, User]{
//		Name: "users.get",
//		Run:  api.GetUser,
//	}))
//	user, err := getUser.Execute(ctx, 42)
//
// A call travels through the layers from the outside in:
//
//	fallback( cache( retry( collapser( hedge( endpoint( timeout( circuit( quota( ratelimit( bulkhead( chaos( Run
//
// [NewBatch] gathers single keys into one call, and [NewStream] protects an
// answer that comes in pieces.
//
// The [Registry] owns the settings, the state that commands share, and the
// event bus. Every setting can change while calls run: see [Registry.Set] and
// [Command.Configure]. [Do] and [Registry.Do] wrap a closure, for call sites
// that do not merit a command of their own.
//
// Everything here is safe for concurrent use. An idle command owns no
// goroutine, and nothing needs closing.
package command
