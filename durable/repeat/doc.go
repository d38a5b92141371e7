// Package repeat requests a URL until it succeeds, then another, and sends a
// message if either runs out of attempts. Each [Plan] is a job in a
// [durable.Queue], so it goes on after a crash with its count and its schedule.
//
// Any unexpected answer is retried, 4xx too: what is waited for may not exist yet.
//
// No error, history or [Message] holds a URL's user, password or query, a
// header's value, a body or a webhook's address. The stored job does hold the
// plan, since whoever resumes it needs that. [Call.SecretHeader] keeps a value
// out of the store too.
package repeat
