package durable

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/retrypolicy"
)

// A name that changed would be dropped on reading, or missing on writing.
func TestEachFormatIsWrittenAsItWasRead(t *testing.T) {
	for _, line := range fixtureLines(t) {
		r, err := parse(line.ID, Record{Revision: 1, Data: line.Data})
		require.NoError(t, err)
		data := r.encode()
		require.JSONEq(t, string(line.Data), string(data))
		require.Equal(t, line.Key, r.key())
		if want, ok := map[string]error{
			"set aside": ErrInterrupted, "out of time": ErrTimedOut, "not retryable": ErrTooLarge, "wait too long": retrypolicy.ErrExhausted,
		}[line.ID]; ok {
			require.ErrorIs(t, r.Err(), want)
		}
	}
}

type fixtureLine struct {
	ID, Key string
	Data    json.RawMessage
}

func fixtureLines(t testing.TB) (lines []fixtureLine) {
	for _, name := range []string{"testdata/format1.jsonl", "testdata/format1-rare.jsonl", "testdata/format2.jsonl", "testdata/format3.jsonl"} {
		fixture, err := os.ReadFile(name)
		require.NoError(t, err)
		for text := range bytes.Lines(fixture) {
			var line fixtureLine
			require.NoError(t, json.Unmarshal(text, &line))
			if line.ID >= firstJobID {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// FuzzRecord: whatever parses must survive every transition, and parse again.
func FuzzRecord(f *testing.F) {
	for _, line := range fixtureLines(f) {
		f.Add(line.ID, []byte(line.Data))
	}
	const head = `{"format":1,"k":"k","s":"waiting","in":0`
	for _, data := range []string{
		"", "null", `{"format":3}`, head + `,"n":9223372036854775807}`, head + `,"t":9223372036854775807,"at":1}`,
	} {
		f.Add("a", []byte(data))
	}
	type raw = json.RawMessage
	kind := &Kind[raw, raw]{spec: Spec[raw, raw]{
		Then:     []Step[raw, raw]{{Name: "second"}},
		Policy:   retrypolicy.New[raw]().MaxElapsed(time.Hour),
		OnGiveUp: func(context.Context, raw, Job) error { return nil },
	}}
	kind.q = new(Queue)
	kind.spec.setDefaults()

	f.Fuzz(func(t *testing.T, id string, data []byte) {
		r, err := parse(id, Record{Revision: 1, Data: data})
		if err != nil {
			require.ErrorIs(t, err, ErrUnreadable)
			return
		}
		if err := r.Err(); err != nil {
			require.NotEmpty(t, err.Error())
		}
		versions := []*record{r}
		switch r.State {
		case Waiting:
			versions = append(versions, r.begun("S"), r.passed(""), r.canceled(), r.decoding("S"), r.crashedDecoding("", 1))
			if task, err := kind.bind(r); err == nil {
				if c, lapsed := r.expired(task, "S"); lapsed {
					versions = append(versions, c.next)
				}
			}
		case Running:
			versions = append(versions, r.passed(""), r.canceled())
			if task, err := kind.bind(r); err == nil {
				for _, e := range []ending{{result: raw("1")}, {err: errors.New("")}, {err: Snooze(0)}, {err: errOwnerDied, interrupted: true, crashed: true}} {
					versions = append(versions, r.concluded(task, e, "S", 1).next)
				}
			}
		case Failed, Canceled:
			versions = append(versions, r.rerun())
		}
		for _, version := range versions {
			data := version.encode()
			again, err := parse(id, Record{Revision: 1, Data: data})
			require.NoError(t, err, "%s", data)
			require.Equal(t, version.key(), again.key())
			_, keyID := splitKey(again.key())
			require.Equal(t, id, keyID)
		}
	})
}
