--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: resilient; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA resilient;


--
-- Name: resilient_announce(text, bigint[], bytea[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_announce(channel text, transactions bigint[], keys bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    unfinished bigint[] := ARRAY(
        SELECT t FROM unnest(transactions) t WHERE t <> 0 AND NOT pg_visible_in_snapshot(t::text::xid8, pg_current_snapshot()));
    lowest bytea;
BEGIN
    -- NOTIFY holds a lock of the whole server until the commit, which must not wait for the disk.
    SET LOCAL synchronous_commit = off;
    FOR lowest IN
        SELECT DISTINCT ON ("resilient".resilient_section(w.key)) w.key FROM unnest(transactions, keys) w (t, key)
        WHERE w.t <> ALL (unfinished) ORDER BY "resilient".resilient_section(w.key), w.key
    LOOP
        INSERT INTO "resilient".resilient_wakeups (key) VALUES (lowest);
        PERFORM pg_notify(channel, encode(lowest, 'hex'));
    END LOOP;
    RETURN unfinished;
END
$$;


--
-- Name: resilient_compact(); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_compact() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('resilient_compact'), hashtext('"resilient".resilient_revisions')) THEN
        RETURN;
    END IF;
    SET LOCAL synchronous_commit = off;
    WITH old AS (DELETE FROM "resilient".resilient_totals RETURNING *)
    INSERT INTO "resilient".resilient_totals SELECT section, sum(jobs) FROM old GROUP BY section HAVING sum(jobs) <> 0;
    DELETE FROM "resilient".resilient_wakeups WHERE number < (SELECT max(number) - 1000 FROM "resilient".resilient_wakeups);
END
$$;


--
-- Name: resilient_count(bytea, bytea); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_count(low bytea, high bytea) RETURNS bigint
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN (SELECT count(*) FROM "resilient".resilient_jobs WHERE key >= low AND key < high);
END
$$;


--
-- Name: resilient_delete(bytea[], bigint[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_delete(ids bytea[], revisions bigint[]) RETURNS bytea[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    written bytea[];
BEGIN
    WITH done AS (
        DELETE FROM "resilient".resilient_jobs j USING unnest(ids, revisions) w (id, revision)
        WHERE j.id = ANY (ARRAY[w.id]) AND j.revision = w.revision
        RETURNING j.id
    ) SELECT array_agg(id) INTO written FROM done;
    RETURN written;
END
$$;


--
-- Name: resilient_enqueue(bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_enqueue(ids bytea[], keys bytea[], records bytea[]) RETURNS TABLE(applied boolean, current_revision bigint, current_data bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    one record;
    -- At a stricter level ON CONFLICT aborts the transaction if the other row is
    -- newer than its snapshot. Catching the error instead costs a subtransaction.
    lenient boolean := current_setting('transaction_isolation') LIKE 'read %';
BEGIN
    IF NOT lenient AND cardinality(ids) > 1 THEN
        BEGIN
            current_revision := nextval('"resilient".resilient_revisions');
            INSERT INTO "resilient".resilient_jobs SELECT current_revision, w.* FROM unnest(ids, keys, records) w;
            INSERT INTO "resilient".resilient_totals SELECT "resilient".resilient_section(key), count(*) FROM unnest(keys) key GROUP BY 1;
            RETURN QUERY SELECT true, current_revision, NULL::bytea FROM unnest(ids);
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    FOR one IN SELECT * FROM unnest(ids, keys, records) w (id, key, data) LOOP
        current_revision := nextval('"resilient".resilient_revisions');
        current_data := NULL;
        IF lenient THEN
            INSERT INTO "resilient".resilient_jobs VALUES (current_revision, one.id, one.key, one.data) ON CONFLICT DO NOTHING;
            applied := FOUND;
        ELSE
            BEGIN
                INSERT INTO "resilient".resilient_jobs VALUES (current_revision, one.id, one.key, one.data);
                applied := true;
            EXCEPTION WHEN unique_violation THEN
                applied := false;
            END;
        END IF;
        IF applied THEN
            INSERT INTO "resilient".resilient_totals VALUES ("resilient".resilient_section(one.key), 1);
        ELSE
            SELECT g.revision, g.data INTO current_revision, current_data FROM "resilient".resilient_get(ARRAY[one.id]) g;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;


--
-- Name: resilient_get(bytea[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_get(ids bytea[]) RETURNS TABLE(place bigint, revision bigint, data bytea)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY SELECT w.place, j.revision, j.data
    FROM unnest(ids) WITH ORDINALITY w (id, place) JOIN "resilient".resilient_jobs j ON j.id = ANY (ARRAY[w.id]);
END
$$;


--
-- Name: resilient_ids(bytea, bigint); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_ids(low bytea, most bigint) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM "resilient".resilient_jobs WHERE id >= low ORDER BY id LIMIT most);
END
$$;


--
-- Name: resilient_insert(bigint, bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_insert(new_revision bigint, ids bytea[], keys bytea[], records bytea[]) RETURNS bytea[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '10ms'
    AS $$
DECLARE
    written bytea[];
    one record;
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN NULL;
    END IF;
    BEGIN
        WITH done AS (
            INSERT INTO "resilient".resilient_jobs SELECT new_revision, w.* FROM unnest(ids, keys, records) w (id, key, data)
            WHERE NOT EXISTS (SELECT FROM "resilient".resilient_jobs j WHERE j.id = w.id OFFSET 0)
            RETURNING id, key
        ), counted AS (
            INSERT INTO "resilient".resilient_totals SELECT "resilient".resilient_section(key), count(*) FROM done GROUP BY 1
        ) SELECT array_agg(id) INTO written FROM done;
        RETURN written;
    EXCEPTION WHEN unique_violation OR lock_not_available THEN
        written := '{}';
    END;
    SET LOCAL lock_timeout = '1ms';
    FOR one IN SELECT * FROM unnest(ids, keys, records) w (id, key, data) LOOP
        BEGIN
            INSERT INTO "resilient".resilient_jobs VALUES (new_revision, one.id, one.key, one.data) ON CONFLICT DO NOTHING;
            IF FOUND THEN
                INSERT INTO "resilient".resilient_totals VALUES ("resilient".resilient_section(one.key), 1);
                written := written || one.id;
            END IF;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END LOOP;
    RETURN written;
END
$$;


--
-- Name: resilient_scan(bytea, bytea, bigint); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_scan(low bytea, high bytea, most bigint) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN ARRAY(SELECT key FROM "resilient".resilient_jobs WHERE key >= low AND key < high ORDER BY key LIMIT most);
END
$$;


--
-- Name: resilient_section(bytea); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_section(key bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE position('/'::bytea IN substr(key, position('/'::bytea IN key) + 1))
        WHEN 0 THEN key
        ELSE substr(key, 1, position('/'::bytea IN key) + position('/'::bytea IN substr(key, position('/'::bytea IN key) + 1)))
    END
$$;


--
-- Name: resilient_track_totals(); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_track_totals() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        INSERT INTO "resilient".resilient_totals SELECT "resilient".resilient_section(key), -count(*) FROM removed GROUP BY 1;
    ELSE
        TRUNCATE "resilient".resilient_totals;
    END IF;
    RETURN NULL;
END
$$;


--
-- Name: resilient_update(bigint, bytea[], bigint[], bytea[], bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: resilient; Owner: -
--

CREATE FUNCTION resilient.resilient_update(new_revision bigint, ids bytea[], revisions bigint[], keys bytea[], records bytea[], old_sections bytea[], sections bytea[]) RETURNS bytea[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    written bytea[];
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN NULL;
    END IF;
    WITH done AS (
        UPDATE "resilient".resilient_jobs j SET revision = new_revision, key = w.key, data = w.data
        FROM unnest(ids, revisions, keys, records, old_sections, sections) w (id, revision, key, data, old_section, section)
        WHERE j.id = ANY (ARRAY[w.id]) AND j.revision = w.revision
        RETURNING w.id, w.old_section, w.section
    ), counted AS (
        INSERT INTO "resilient".resilient_totals
        SELECT section, count(*) FROM done GROUP BY 1 UNION ALL SELECT old_section, -count(*) FROM done GROUP BY 1
    ) SELECT array_agg(id) INTO written FROM done;
    RETURN written;
END
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: resilient_jobs; Type: TABLE; Schema: resilient; Owner: -
--

CREATE TABLE resilient.resilient_jobs (
    revision bigint NOT NULL,
    id bytea NOT NULL,
    key bytea NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_threshold='5000', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_cost_delay='0');


--
-- Name: resilient_revisions; Type: SEQUENCE; Schema: resilient; Owner: -
--

CREATE SEQUENCE resilient.resilient_revisions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: resilient_sessions; Type: TABLE; Schema: resilient; Owner: -
--

CREATE TABLE resilient.resilient_sessions (
    id text NOT NULL,
    ttl interval NOT NULL,
    expires timestamp with time zone NOT NULL
);


--
-- Name: resilient_totals; Type: TABLE; Schema: resilient; Owner: -
--

CREATE TABLE resilient.resilient_totals (
    section bytea NOT NULL,
    jobs bigint NOT NULL
);

ALTER TABLE ONLY resilient.resilient_totals REPLICA IDENTITY FULL;


--
-- Name: resilient_versions; Type: TABLE; Schema: resilient; Owner: -
--

CREATE TABLE resilient.resilient_versions (
    version integer NOT NULL
);


--
-- Name: resilient_wakeups; Type: TABLE; Schema: resilient; Owner: -
--

CREATE TABLE resilient.resilient_wakeups (
    number bigint NOT NULL,
    key bytea NOT NULL
);


--
-- Name: resilient_wakeups_number_seq; Type: SEQUENCE; Schema: resilient; Owner: -
--

ALTER TABLE resilient.resilient_wakeups ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME resilient.resilient_wakeups_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: resilient_jobs; Type: TABLE DATA; Schema: resilient; Owner: -
--

INSERT INTO resilient.resilient_jobs VALUES (2, '\x7375636365656465642fc3a9', '\x666978747572652f642f303030363634343464393165353530322f7375636365656465642fc3a9', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a22737563636565646564222c22696e223a226669727374222c226f7574223a22666972737420646f6e65222c226e223a312c2274223a313739393039363732333435303632362c226174223a31303735322c2268223a5b7b226e223a312c226174223a383933302c22656e64223a31303735317d5d2c2277223a2247375641545835485653445432227d');
INSERT INTO resilient.resilient_jobs VALUES (6, '\x6661696c6564', '\x666978747572652f652f303030363634343464393165363237312f6661696c6564', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a226661696c6564222c22696e223a226661696c6564222c226e223a322c2274223a313739393039363732333436323731342c226174223a323130332c2268223a5b7b226e223a312c226174223a342c22656e64223a3332392c226572726f72223a22646f776e222c2277616974223a313030303030307d2c7b226e223a322c226174223a313734362c22656e64223a323038332c226572726f72223a22646f776e227d5d2c226661696c757265223a7b22726561736f6e223a226f75745f6f665f617474656d707473222c226c617374223a7b226e223a322c226174223a313734362c22656e64223a323038332c226572726f72223a22646f776e227d7d2c2277223a2247375641545835485653445436227d');
INSERT INTO resilient.resilient_jobs VALUES (8, '\x63616e63656c6564', '\x666978747572652f632f303030363634343464393165363537382f63616e63656c6564', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a2263616e63656c6564222c22696e223a2263616e63656c6564222c2274223a313739393039363732333436353134382c226174223a3434342c2277223a2247375641545835485653445438227d');
INSERT INTO resilient.resilient_jobs VALUES (9, '\x6e6577', '\x666978747572652f772f303030363634343464393165363636662f6e6577', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a2277616974696e67222c22696e223a226e6577222c2274223a313739393039363732333436353833392c2277223a2247375641545835485653445439227d');
INSERT INTO resilient.resilient_jobs VALUES (10, '\x696e2061207472616e73616374696f6e', '\x666978747572652f772f303030363634343464393165373133302f696e2061207472616e73616374696f6e', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a2277616974696e67222c22696e223a227478222c2274223a313739393039363732333436383539322c2277223a2247375641545835485653445461227d');
INSERT INTO resilient.resilient_jobs VALUES (11, '\x6c61746572', '\x7061757365642f772f303031396339333836306638343030302f6c61746572', '\x7b22666f726d6174223a322c226b223a22706175736564222c2273223a2277616974696e67222c22696e223a226c61746572222c2274223a313739393039363732333436393537332c226174223a353435393032313637363533303432372c2277223a2247375641545835485653445462227d');
INSERT INTO resilient.resilient_jobs VALUES (12, '\x0170617573652f706175736564', '\x7061757365642f7a2f', '\x7b22666f726d6174223a322c22706175736564223a747275657d');
INSERT INTO resilient.resilient_jobs VALUES (13, '\x0173746f7265', '\x0173746f72652f7a2f', '\x7b22666f726d6174223a322c2273746f7265223a22544a534b3250475a4b5a4337594a5049454145574f5556494351227d');
INSERT INTO resilient.resilient_jobs VALUES (14, '\x72756e6e696e67', '\x666978747572652f6f2f594e56434e4448364c594b45324b464c2e303030363634343464393165373938342f72756e6e696e67', '\x7b22666f726d6174223a322c226b223a2266697874757265222c2273223a2272756e6e696e67222c22696e223a2272756e6e696e67222c226e223a312c226f223a22594e56434e4448364c594b45324b464c222c2274223a313739393039363732333437303732342c226174223a31322c2262223a31322c2277223a2247375641545835485653445463227d');


--
-- Data for Name: resilient_sessions; Type: TABLE DATA; Schema: resilient; Owner: -
--

INSERT INTO resilient.resilient_sessions VALUES ('YNVCNDH6LYKE2KFL', '00:00:01', '2027-01-04 21:05:24.454263+00');


--
-- Data for Name: resilient_totals; Type: TABLE DATA; Schema: resilient; Owner: -
--

INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f642f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', -1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f702f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', -1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f702f', -1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f652f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', -1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f772f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f632f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f772f', -1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f772f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f772f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x7061757365642f772f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x7061757365642f7a2f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x0173746f72652f7a2f', 1);
INSERT INTO resilient.resilient_totals VALUES ('\x666978747572652f6f2f', 1);


--
-- Data for Name: resilient_versions; Type: TABLE DATA; Schema: resilient; Owner: -
--

INSERT INTO resilient.resilient_versions VALUES (1);


--
-- Data for Name: resilient_wakeups; Type: TABLE DATA; Schema: resilient; Owner: -
--

INSERT INTO resilient.resilient_wakeups OVERRIDING SYSTEM VALUE VALUES (1, '\x0173746f72652f7a2f');
INSERT INTO resilient.resilient_wakeups OVERRIDING SYSTEM VALUE VALUES (2, '\x666978747572652f772f303030363634343464393165363362632f63616e63656c6564');
INSERT INTO resilient.resilient_wakeups OVERRIDING SYSTEM VALUE VALUES (3, '\x7061757365642f772f303031396339333836306638343030302f6c61746572');
INSERT INTO resilient.resilient_wakeups OVERRIDING SYSTEM VALUE VALUES (4, '\x7061757365642f7a2f');


--
-- Name: resilient_revisions; Type: SEQUENCE SET; Schema: resilient; Owner: -
--

SELECT pg_catalog.setval('resilient.resilient_revisions', 14, true);


--
-- Name: resilient_wakeups_number_seq; Type: SEQUENCE SET; Schema: resilient; Owner: -
--

SELECT pg_catalog.setval('resilient.resilient_wakeups_number_seq', 4, true);


--
-- Name: resilient_jobs resilient_jobs_pkey; Type: CONSTRAINT; Schema: resilient; Owner: -
--

ALTER TABLE ONLY resilient.resilient_jobs
    ADD CONSTRAINT resilient_jobs_pkey PRIMARY KEY (id);


--
-- Name: resilient_sessions resilient_sessions_pkey; Type: CONSTRAINT; Schema: resilient; Owner: -
--

ALTER TABLE ONLY resilient.resilient_sessions
    ADD CONSTRAINT resilient_sessions_pkey PRIMARY KEY (id);


--
-- Name: resilient_versions resilient_versions_pkey; Type: CONSTRAINT; Schema: resilient; Owner: -
--

ALTER TABLE ONLY resilient.resilient_versions
    ADD CONSTRAINT resilient_versions_pkey PRIMARY KEY (version);


--
-- Name: resilient_wakeups resilient_wakeups_pkey; Type: CONSTRAINT; Schema: resilient; Owner: -
--

ALTER TABLE ONLY resilient.resilient_wakeups
    ADD CONSTRAINT resilient_wakeups_pkey PRIMARY KEY (number);


--
-- Name: resilient_jobs_key; Type: INDEX; Schema: resilient; Owner: -
--

CREATE INDEX resilient_jobs_key ON resilient.resilient_jobs USING btree (key);


--
-- Name: resilient_jobs deleted; Type: TRIGGER; Schema: resilient; Owner: -
--

CREATE TRIGGER deleted AFTER DELETE ON resilient.resilient_jobs REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION resilient.resilient_track_totals();


--
-- Name: resilient_jobs truncated; Type: TRIGGER; Schema: resilient; Owner: -
--

CREATE TRIGGER truncated AFTER TRUNCATE ON resilient.resilient_jobs FOR EACH STATEMENT EXECUTE FUNCTION resilient.resilient_track_totals();


--
-- PostgreSQL database dump complete
--


