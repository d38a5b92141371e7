package durable

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzRecord: whatever parses must survive every transition, and parse again.
func FuzzRecord(f *testing.F) {
	fixture, err := os.ReadFile("testdata/format1.jsonl")
	require.NoError(f, err)
	for line := range bytes.Lines(fixture) {
		var r struct {
			ID   string
			Data json.RawMessage
		}
		require.NoError(f, json.Unmarshal(line, &r))
		f.Add(r.ID, []byte(r.Data))
	}
	const head = `{"format":1,"k":"k","s":"waiting","in":0`
	for _, data := range []string{
		"", "null", `{"format":2}`, head + `,"n":9223372036854775807}`, head + `,"t":9223372036854775807,"at":1}`,
	} {
		f.Add("a", []byte(data))
	}
	type raw = json.RawMessage
	kind := &Kind[raw, raw]{spec: Spec[raw, raw]{
		Then:     []Step[raw, raw]{{Name: "second"}},
		OnGiveUp: func(context.Context, raw, Job) error { return nil },
	}}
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
			versions = append(versions, r.begun("S"), r.passed(""), r.canceled())
		case Running:
			versions = append(versions, r.passed(""), r.canceled())
			if task, err := kind.bind(r); err == nil {
				for _, e := range []ending{{result: raw("1")}, {err: errors.New("")}, {err: errOwnerDied, interrupted: true, crashed: true}} {
					versions = append(versions, r.concluded(task, e, "S", 1).next)
				}
			}
		case Failed, Canceled:
			versions = append(versions, r.rerun())
		}
		for _, version := range versions {
			data, err := version.encode()
			require.NoError(t, err)
			again, err := parse(id, Record{Revision: 1, Data: data})
			require.NoError(t, err, "%s", data)
			require.Equal(t, version.key(), again.key())
			_, keyID := splitKey(again.key())
			require.Equal(t, id, keyID)
		}
	})
}
