package pgstore

// beginWriting makes a transaction wait for the disk on a server that would not,
// and lets the warning through that noteUnconfirmed watches for. A wait for a lock
// ends just before the queue's 5 seconds do, with an error that names the cause.
const beginWriting = `SELECT set_config('lock_timeout', '4500ms', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
	CASE current_setting('client_min_messages') WHEN 'error' THEN set_config('client_min_messages', 'warning', true) END`

// useIndex keeps a plan that is made for an empty table fit for a full one.
const useIndex = "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)"

// statements are the store's requests, with the name of its schema filled in.
type statements struct {
	get, ids, scan           string
	count, countRest, totals string
	lock, write, confirm     string
	remove, removeKeys       string
	enqueue, tryEnqueue      string
	announce, compact        string
	lastWakeup, wakeups      string

	openSession, renewSession, closeSession, expireSessions, sessions string
}

func newStatements(s schema) statements {
	return statements{
		get:   s.fill("SELECT * FROM {schema}.resilient_get($1)"),
		ids:   s.fill("SELECT {schema}.resilient_ids($1, $2)"),
		scan:  s.fill("SELECT {schema}.resilient_scan($1, $2, $3)"),
		count: s.fill("SELECT {schema}.resilient_count($1, $2)"),
		countRest: s.fill(`SELECT CASE WHEN head < $4::bigint
				THEN (SELECT coalesce(sum(jobs), 0)::bigint FROM {schema}.resilient_totals WHERE section = $3) - head
				ELSE {schema}.resilient_count($1, $2) END
			FROM cardinality({schema}.resilient_scan($3, $1, $4)) head`),
		totals: s.fill("SELECT section, sum(jobs)::bigint FROM {schema}.resilient_totals GROUP BY section HAVING sum(jobs) > 0"),

		// resilient_insert takes any lock that it cannot get for another transaction's hold on an id.
		lock: s.fill("LOCK {schema}.resilient_jobs, {schema}.resilient_totals IN ROW EXCLUSIVE MODE"),
		// A commit that has written something waits until all earlier ones are confirmed too.
		confirm: s.fill("INSERT INTO {schema}.resilient_totals VALUES ('', 0)"),
		// These two list the ids that they wrote only if they did not write all.
		write: s.fill(`SELECT revision, whole, CASE WHEN NOT whole THEN ids END
			FROM nextval({revisions}) revision,
				array_cat({schema}.resilient_insert(revision, $1, $2, $3), {schema}.resilient_update(revision, $4, $5, $6, $7, $8, $9)) ids,
				coalesce(cardinality(ids) = cardinality($1::bytea[]) + cardinality($4::bytea[]), false) whole`),
		remove: s.fill(`SELECT whole, CASE WHEN NOT whole THEN ids END
			FROM {schema}.resilient_delete($1, $2) ids, coalesce(cardinality(ids) = cardinality($1::bytea[]), false) whole`),
		// This waits for no row, so it cannot deadlock with the writers, who go in another order.
		removeKeys: s.fill(`DELETE FROM {schema}.resilient_jobs WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM {schema}.resilient_jobs WHERE key = ANY ($1) FOR UPDATE SKIP LOCKED))`),
		// This does nothing unless the id is free, and the isolation level lets ON CONFLICT do no harm.
		tryEnqueue: s.fill(`WITH done AS (
				INSERT INTO {schema}.resilient_jobs SELECT nextval({revisions}), $1::bytea, $2::bytea, $3::bytea
				WHERE current_setting('transaction_isolation') = 'read committed' ON CONFLICT DO NOTHING RETURNING 1)
			INSERT INTO {schema}.resilient_totals SELECT $4::bytea, 1 FROM done RETURNING txid_current()`),
		// The arrays come as text, which is the one form that every driver can send.
		enqueue: s.fill(`SELECT applied, coalesce(current_revision, 0), current_data, txid_current()
			FROM {schema}.resilient_enqueue($1::text::bytea[], $2::text::bytea[], $3::text::bytea[])`),

		announce:   s.fill("SELECT {schema}.resilient_announce($1, $2, $3)"),
		compact:    s.fill("SELECT {schema}.resilient_compact()"),
		lastWakeup: s.fill("SELECT coalesce(max(number), 0) FROM {schema}.resilient_wakeups"),
		wakeups:    s.fill("SELECT coalesce(max(number), $1), array_agg(key) FROM {schema}.resilient_wakeups WHERE number > $1"),

		openSession: s.fill("INSERT INTO {schema}.resilient_sessions VALUES ($1, $2, clock_timestamp() + $2)"),
		renewSession: s.fill(`UPDATE {schema}.resilient_sessions SET expires = clock_timestamp() + ttl
			WHERE id = $1 AND expires > clock_timestamp()`),
		closeSession: s.fill("DELETE FROM {schema}.resilient_sessions WHERE id = $1"),
		expireSessions: s.fill(`DELETE FROM {schema}.resilient_sessions WHERE id IN (
			SELECT id FROM {schema}.resilient_sessions WHERE expires <= clock_timestamp() FOR UPDATE SKIP LOCKED)`),
		sessions: s.fill("SELECT ARRAY(SELECT id FROM {schema}.resilient_sessions)"),
	}
}
