package durable_test

import (
	"context"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func TestBadSubmissionIsRefusedAndStoresNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo, PolicyFor: func(in, _ string) *retrypolicy.Policy[string] {
			if in == "panic" {
				panic("oops")
			}
			return every(0, len(in))
		}})
		for want, c := range map[string][2]string{
			"needs an id":          {"", "x"},
			"at most 256":          {strings.Repeat("x", 257), "x"},
			"control characters":   {"a\x1b[2J", "x"},
			"use UTF-8":            {"\xff", "x"},
			"the limit is 256 KiB": {"a", strings.Repeat("x", durable.MaxPayload-1)},
			"use []byte":           {"a", "caf\xe9"},
			"retry.max_attempts":   {"a", ""},
			"panic: oops":          {"a", "panic"},
		} {
			require.ErrorContains(t, n.kind.Enqueue(t.Context(), c[0], c[1]), want)
			require.ErrorContains(t, (<-n.start(t.Context(), c[0], c[1])).err, want)
		}
		require.ErrorContains(t, n.kind.EnqueueAt(t.Context(), "a", "x", time.Unix(1_800_000_000_000, 0)), "check the unit")
		floats := register(t, store, func(_ context.Context, f float64) (int, error) { return int(f), nil })
		require.ErrorContains(t, floats.Enqueue(t.Context(), "a", math.NaN()), "cannot be stored as JSON")
		raw := register(t, store, func(context.Context, json.RawMessage) (int, error) { return 0, nil })
		deep := strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)
		require.ErrorContains(t, raw.Enqueue(t.Context(), "a", json.RawMessage(deep)), "levels deep")
		require.Empty(t, n.ids(durable.Filter{}))
	})
}

func TestPayloadsUpToTheLimitComeBackUnchanged(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		for id, in := range map[string]string{
			"a/b/c": strings.Repeat("<", durable.MaxPayload-2), "é 😀": "\x00\u2028\ufffd", "escape": `\ufffd`, "empty": "",
		} {
			for range 2 {
				result, err := n.kind.Do(t.Context(), id, in)
				require.NoError(t, err)
				require.Equal(t, in, result.Value)
			}
		}
		raw := register(t, store, func(_ context.Context, in json.RawMessage) (*int, error) { return nil, nil })
		for range 2 {
			result, err := raw.Do(t.Context(), "raw", json.RawMessage(`{ "a": "\ufffd" }`))
			require.NoError(t, err)
			require.Nil(t, result.Value)
		}
	})
}

func TestBadOptionsAndSpecsAreNamed(t *testing.T) {
	_, err := durable.New(nil, durable.Options{})
	require.ErrorContains(t, err, "store is nil")
	store := durable.NewMemoryStore()
	for field, o := range map[string]durable.Options{
		"Lease": {Lease: 10}, "Concurrency": {Concurrency: -1}, "Grace": {Grace: -1},
		"ShutdownTimeout": {ShutdownTimeout: -1}, "MaxCrashes": {MaxCrashes: -1}, "KeepFor": {KeepFor: -1}, "KeepCount": {KeepCount: -1},
	} {
		_, err := durable.New(store, o)
		require.ErrorContains(t, err, field+": ")
	}
	q := plain(t, store, spec{Run: echo}).Queue
	for want, s := range map[string]spec{
		"Kind: ":             {Run: echo},
		"without a slash":    {Kind: "a/b", Run: echo},
		"registered already": {Kind: "test", Run: echo},
		"Run is nil":         {Kind: "k"},
		"beside Command":     {Kind: "k", Run: echo, Command: protected(nil)},
		"retry.max_attempts": {Kind: "k", Run: echo, Policy: every(0, 0)},
		"Timeout: ":          {Kind: "k", Run: echo, Timeout: -time.Second},
		"another step":       {Kind: "k", Run: echo, Then: []durable.Step[string, string]{step("s", echo), step("s", echo)}},
		"Then[0].Run":        {Kind: "k", Run: echo, Then: []durable.Step[string, string]{{Name: "s"}}},
	} {
		_, err := durable.Register(q, s)
		require.ErrorContains(t, err, want)
	}
}
