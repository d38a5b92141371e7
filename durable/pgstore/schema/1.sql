-- Version 1 of the schema for resilient's durable jobs.

CREATE TABLE {schema}.resilient_versions (version integer PRIMARY KEY);

CREATE SEQUENCE {schema}.resilient_revisions;

-- Every write leaves a dead row, so the table is vacuumed early and at full speed.
CREATE TABLE {schema}.resilient_jobs (
    revision bigint NOT NULL,
    id       bytea PRIMARY KEY,
    key      bytea NOT NULL,
    data     bytea NOT NULL
) WITH (
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_cost_delay = 0
);
CREATE INDEX resilient_jobs_key ON {schema}.resilient_jobs (key);

CREATE TABLE {schema}.resilient_sessions (
    id      text PRIMARY KEY,
    ttl     interval NOT NULL,
    expires timestamptz NOT NULL
);

-- The latest keys that were added, for workers that cannot use LISTEN.
CREATE TABLE {schema}.resilient_wakeups (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key    bytea NOT NULL
);

-- The number of jobs in a section is the sum of its rows here. Writers only add
-- rows, so that none waits for another.
CREATE TABLE {schema}.resilient_totals (
    section bytea NOT NULL,
    jobs    bigint NOT NULL
);
ALTER TABLE {schema}.resilient_totals REPLICA IDENTITY FULL;

-- A key up to and including its second slash, or all of it if it has fewer.
CREATE FUNCTION {schema}.resilient_section(key bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE position('/'::bytea IN substr(key, position('/'::bytea IN key) + 1))
        WHEN 0 THEN key
        ELSE substr(key, 1, position('/'::bytea IN key) + position('/'::bytea IN substr(key, position('/'::bytea IN key) + 1)))
    END
$$;

-- Whoever inserts or updates jobs adds to the totals. Deletions have triggers,
-- so that the totals also follow those made by hand.
CREATE FUNCTION {schema}.resilient_track_totals() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        INSERT INTO {schema}.resilient_totals SELECT {schema}.resilient_section(key), -count(*) FROM removed GROUP BY 1;
    ELSE
        TRUNCATE {schema}.resilient_totals;
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER deleted AFTER DELETE ON {schema}.resilient_jobs REFERENCING OLD TABLE AS removed
    EXECUTE FUNCTION {schema}.resilient_track_totals();
CREATE TRIGGER truncated AFTER TRUNCATE ON {schema}.resilient_jobs
    EXECUTE FUNCTION {schema}.resilient_track_totals();

-- The functions below keep their plans, also behind a connection pooler. A plan
-- that was made for an empty table must serve a full one, so each leaves the
-- planner only the index: "= ANY (ARRAY[x])" allows no join but a lookup for each
-- element, in the order given. Callers sort the ids, so writers cannot deadlock.

CREATE FUNCTION {schema}.resilient_get(ids bytea[]) RETURNS TABLE (place bigint, revision bigint, data bytea)
LANGUAGE plpgsql STABLE {index only} AS $$
BEGIN
    RETURN QUERY SELECT w.place, j.revision, j.data
    FROM unnest(ids) WITH ORDINALITY w (id, place) JOIN {schema}.resilient_jobs j ON j.id = ANY (ARRAY[w.id]);
END
$$;

CREATE FUNCTION {schema}.resilient_ids(low bytea, most bigint) RETURNS bytea[]
LANGUAGE plpgsql STABLE {index only} AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM {schema}.resilient_jobs WHERE id >= low ORDER BY id LIMIT most);
END
$$;

CREATE FUNCTION {schema}.resilient_scan(low bytea, high bytea, most bigint) RETURNS bytea[]
LANGUAGE plpgsql STABLE {index only} AS $$
BEGIN
    RETURN ARRAY(SELECT key FROM {schema}.resilient_jobs WHERE key >= low AND key < high ORDER BY key LIMIT most);
END
$$;

CREATE FUNCTION {schema}.resilient_count(low bytea, high bytea) RETURNS bigint
LANGUAGE plpgsql STABLE {index only} AS $$
BEGIN
    RETURN (SELECT count(*) FROM {schema}.resilient_jobs WHERE key >= low AND key < high);
END
$$;

-- The next three functions return the ids that they wrote.

-- An id that an open transaction has inserted is left out instead of waited for.
CREATE FUNCTION {schema}.resilient_insert(new_revision bigint, ids bytea[], keys bytea[], records bytea[]) RETURNS bytea[]
LANGUAGE plpgsql {index only} SET lock_timeout = '10ms' AS $$
DECLARE
    written bytea[];
    one record;
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN NULL;
    END IF;
    BEGIN
        WITH done AS (
            INSERT INTO {schema}.resilient_jobs SELECT new_revision, w.* FROM unnest(ids, keys, records) w (id, key, data)
            WHERE NOT EXISTS (SELECT FROM {schema}.resilient_jobs j WHERE j.id = w.id OFFSET 0)
            RETURNING id, key
        ), counted AS (
            INSERT INTO {schema}.resilient_totals SELECT {schema}.resilient_section(key), count(*) FROM done GROUP BY 1
        ) SELECT array_agg(id) INTO written FROM done;
        RETURN written;
    EXCEPTION WHEN unique_violation OR lock_not_available THEN
        written := '{}';
    END;
    SET LOCAL lock_timeout = '1ms';
    FOR one IN SELECT * FROM unnest(ids, keys, records) w (id, key, data) LOOP
        BEGIN
            INSERT INTO {schema}.resilient_jobs VALUES (new_revision, one.id, one.key, one.data) ON CONFLICT DO NOTHING;
            IF FOUND THEN
                INSERT INTO {schema}.resilient_totals VALUES ({schema}.resilient_section(one.key), 1);
                written := written || one.id;
            END IF;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END LOOP;
    RETURN written;
END
$$;

CREATE FUNCTION {schema}.resilient_update(new_revision bigint, ids bytea[], revisions bigint[], keys bytea[], records bytea[],
    old_sections bytea[], sections bytea[]) RETURNS bytea[]
LANGUAGE plpgsql {index only} AS $$
DECLARE
    written bytea[];
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN NULL;
    END IF;
    WITH done AS (
        UPDATE {schema}.resilient_jobs j SET revision = new_revision, key = w.key, data = w.data
        FROM unnest(ids, revisions, keys, records, old_sections, sections) w (id, revision, key, data, old_section, section)
        WHERE j.id = ANY (ARRAY[w.id]) AND j.revision = w.revision
        RETURNING w.id, w.old_section, w.section
    ), counted AS (
        INSERT INTO {schema}.resilient_totals
        SELECT section, count(*) FROM done GROUP BY 1 UNION ALL SELECT old_section, -count(*) FROM done GROUP BY 1
    ) SELECT array_agg(id) INTO written FROM done;
    RETURN written;
END
$$;

CREATE FUNCTION {schema}.resilient_delete(ids bytea[], revisions bigint[]) RETURNS bytea[]
LANGUAGE plpgsql {index only} AS $$
DECLARE
    written bytea[];
BEGIN
    WITH done AS (
        DELETE FROM {schema}.resilient_jobs j USING unnest(ids, revisions) w (id, revision)
        WHERE j.id = ANY (ARRAY[w.id]) AND j.revision = w.revision
        RETURNING j.id
    ) SELECT array_agg(id) INTO written FROM done;
    RETURN written;
END
$$;

-- Inserts jobs in the caller's transaction, and returns a row for each, in order.
-- The revision is null for an id that is taken by a job which the caller cannot see.
CREATE FUNCTION {schema}.resilient_enqueue(ids bytea[], keys bytea[], records bytea[])
RETURNS TABLE (applied boolean, current_revision bigint, current_data bytea)
LANGUAGE plpgsql AS $$
DECLARE
    one record;
    -- At a stricter level ON CONFLICT aborts the transaction if the other row is
    -- newer than its snapshot. Catching the error instead costs a subtransaction.
    lenient boolean := current_setting('transaction_isolation') LIKE 'read %';
BEGIN
    IF NOT lenient AND cardinality(ids) > 1 THEN
        BEGIN
            current_revision := nextval({revisions});
            INSERT INTO {schema}.resilient_jobs SELECT current_revision, w.* FROM unnest(ids, keys, records) w;
            INSERT INTO {schema}.resilient_totals SELECT {schema}.resilient_section(key), count(*) FROM unnest(keys) key GROUP BY 1;
            RETURN QUERY SELECT true, current_revision, NULL::bytea FROM unnest(ids);
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    FOR one IN SELECT * FROM unnest(ids, keys, records) w (id, key, data) LOOP
        current_revision := nextval({revisions});
        current_data := NULL;
        IF lenient THEN
            INSERT INTO {schema}.resilient_jobs VALUES (current_revision, one.id, one.key, one.data) ON CONFLICT DO NOTHING;
            applied := FOUND;
        ELSE
            BEGIN
                INSERT INTO {schema}.resilient_jobs VALUES (current_revision, one.id, one.key, one.data);
                applied := true;
            EXCEPTION WHEN unique_violation THEN
                applied := false;
            END;
        END IF;
        IF applied THEN
            INSERT INTO {schema}.resilient_totals VALUES ({schema}.resilient_section(one.key), 1);
        ELSE
            SELECT g.revision, g.data INTO current_revision, current_data FROM {schema}.resilient_get(ARRAY[one.id]) g;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;

-- Tells workers of the lowest key in each section, of those whose transaction has
-- ended or is 0. It returns the transactions that are still open.
CREATE FUNCTION {schema}.resilient_announce(channel text, transactions bigint[], keys bytea[]) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    unfinished bigint[] := ARRAY(
        SELECT t FROM unnest(transactions) t WHERE t <> 0 AND NOT pg_visible_in_snapshot(t::text::xid8, pg_current_snapshot()));
    lowest bytea;
BEGIN
    -- NOTIFY holds a lock of the whole server until the commit, which must not wait for the disk.
    SET LOCAL synchronous_commit = off;
    FOR lowest IN
        SELECT DISTINCT ON ({schema}.resilient_section(w.key)) w.key FROM unnest(transactions, keys) w (t, key)
        WHERE w.t <> ALL (unfinished) ORDER BY {schema}.resilient_section(w.key), w.key
    LOOP
        INSERT INTO {schema}.resilient_wakeups (key) VALUES (lowest);
        PERFORM pg_notify(channel, encode(lowest, 'hex'));
    END LOOP;
    RETURN unfinished;
END
$$;

-- Adds up the rows of the totals, and drops old wake-ups.
CREATE FUNCTION {schema}.resilient_compact() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('resilient_compact'), hashtext({revisions})) THEN
        RETURN;
    END IF;
    SET LOCAL synchronous_commit = off;
    WITH old AS (DELETE FROM {schema}.resilient_totals RETURNING *)
    INSERT INTO {schema}.resilient_totals SELECT section, sum(jobs) FROM old GROUP BY section HAVING sum(jobs) <> 0;
    DELETE FROM {schema}.resilient_wakeups WHERE number < (SELECT max(number) - 1000 FROM {schema}.resilient_wakeups);
END
$$;

INSERT INTO {schema}.resilient_versions VALUES (1);
