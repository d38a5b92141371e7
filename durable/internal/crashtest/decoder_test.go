package crashtest

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
)

const decoderVariable = "CRASHTEST_DECODER_STORE"

// recursive overflows the stack, which no recover can stop, when it decodes "deadly".
type recursive string

func (r *recursive) UnmarshalJSON(data []byte) error {
	if string(data) == `"deadly"` {
		return json.Unmarshal(data, r)
	}
	return json.Unmarshal(data, (*string)(r))
}

func openKind[In any](t *testing.T, path string) (*durable.Queue, *durable.Kind[In, bool]) {
	store, err := sqlitestore.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	queue, err := durable.New(store, durable.Options{Lease: time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { queue.Close() })
	kind, err := durable.Register(queue, durable.Spec[In, bool]{Kind: "decoded", Run: func(context.Context, In) (bool, error) { return true, nil }})
	require.NoError(t, err)
	return queue, kind
}

func TestPayloadThatKillsItsDecoderIsSetAside(t *testing.T) {
	if path := os.Getenv(decoderVariable); path != "" {
		debug.SetMaxStack(1 << 20)
		queue, _ := openKind[recursive](t, path)
		require.NoError(t, queue.Drain(t.Context()))
		return
	}
	t.Parallel()
	path := filepath.Join(t.TempDir(), "jobs.db")
	queue, kind := openKind[string](t, path)
	require.NoError(t, kind.EnqueueMany(t.Context(), []durable.Item[string]{{ID: "deadly", Input: "deadly"}, {ID: "sound", Input: "sound"}}))
	deaths := 0
	for ; ; deaths++ {
		worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		worker.Env = append(os.Environ(), decoderVariable+"="+path)
		out, err := worker.CombinedOutput()
		if err == nil {
			break
		}
		require.Contains(t, string(out), "stack overflow")
		require.Less(t, deaths, 4)
	}
	require.Positive(t, deaths)
	job, err := queue.Get(t.Context(), "deadly")
	require.NoError(t, err)
	require.ErrorIs(t, job.Err(), durable.ErrSetAside)
	_, err = kind.Wait(t.Context(), "sound")
	require.NoError(t, err)
}
