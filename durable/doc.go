// Package durable retries a call for minutes or days, through crashes and
// restarts, on one machine or many.
//
// A [Queue] keeps jobs in a [Store]: sqlitestore for one machine, pgstore or
// etcdstore for a fleet, [MemoryStore] for tests. [Register] gives a handler a kind name and
// a retry policy. [Kind.Do] runs a job here and returns its result;
// [Kind.Enqueue] only stores it. [Queue.Run] works on jobs that are due, and on
// those whose owner died.
//
// A job's id is an idempotency key: submitting it again joins the job, or
// returns its stored result.
//
// Execution is at least once. An attempt is counted in the store before it
// begins, and its outcome is stored only if nobody has changed the job since,
// so a job finishes once. A handler's effects may still happen twice: [Current]
// gives it a key and a fencing token with which the other side can tell.
//
// An attempt is not counted if its handler returns [Snooze], or a command's
// rejection before anything has reached a dependency. A stopping worker lets its
// attempts finish. [Queue.Pause] stops a kind in every process, and [Queue.Stats] counts
// the stored jobs.
//
// Inputs and results are stored as JSON, and a handler always gets what was
// decoded from that, so that it sees the same input before and after a crash.
package durable
