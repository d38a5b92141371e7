package sdktest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds a wait, in real time, for something that is bound to happen.
const patience = time.Minute

// onLoopback returns v's call over a client and a real socket, to a provider whose
// handlers take turns.
func onLoopback(t *testing.T, v variant, ours bool, handlers ...http.HandlerFunc) (func(int64) error, *provider) {
	p := &provider{behave: inTurn(handlers...)}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	call := v.call(newClient(t, ours), server.URL)
	return func(n int64) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return call(ctx, idOf(n))
	}, p
}

func TestBrokenSocketRepeatsNoUnsafeWrite(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		sends := map[bool]int{}
		for _, ours := range []bool{false, true} {
			call, p := onLoopback(t, v, ours, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, v.answer)
			err := call(1)
			if v.withRetries || ours && v.repeatable() {
				require.NoError(t, err)
			} else {
				require.Error(t, err)
			}
			sends[ours] = p.requests()
		}
		if v.write && !v.safeWrite {
			assert.Equal(t, sends[false], sends[true])
		}
	})
}

func TestHungReadOnASocketIsRaced(t *testing.T) {
	const history = 100
	eachVariant(t, func(t *testing.T, v variant) {
		if v.write || v.unraced {
			t.Skip("it is never raced")
		}
		call, p := onLoopback(t, v, true, append(slices.Repeat([]http.HandlerFunc{v.answer}, history), hang, v.answer)...)
		for n := range int64(history + 1) {
			require.NoError(t, call(n))
		}
		assert.Greater(t, p.requests(), history+1)
	})
}
