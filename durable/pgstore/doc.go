// Package pgstore keeps durable jobs in PostgreSQL 13 or later, for any number
// of processes.
//
// [Open] takes a pgx pool or a URL, and creates its tables if they are missing.
// [Store.Tx] and [Store.SQLTx] let a job be enqueued in the caller's own
// transaction, so that it exists if and only if that commits. Leases run on the
// database's clock. Workers are woken by LISTEN, or poll behind a connection
// pooler such as PgBouncer; see [Config.LeaseURL].
package pgstore
