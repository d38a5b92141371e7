package command_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/timeout"
)

func TestASequenceThatIgnoresItsContextKeepsItsPermit(t *testing.T) {
	stuck := after(time.Hour, returns(0))
	for _, s := range []script{{stuck}, {returns(1), stuck}} {
		bubble(t, func(t *testing.T) {
			r := newStreamRig(t, streamSpec{}, "bulkhead.limit", "4", "timeout.idle", "1s", "circuit.enabled", "off")
			for range 4 {
				_, err := r.read(s)
				require.ErrorIs(t, err, timeout.ErrExceeded)
			}
			_, err := r.read(s)
			require.ErrorIs(t, err, bulkhead.ErrFull)
			assert.Equal(t, 4, r.Stats().Abandoned)

			time.Sleep(time.Hour)
			assert.Zero(t, r.Stats().Abandoned)
			_, err = r.read(script{returns(1)})
			assert.NoError(t, err)
		})
	}
}

func TestAStreamThatIsLeftEarlyHasGivenItsPermitBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newStreamRig(t, streamSpec{}, "bulkhead.limit", "1", "bulkhead.queue", "0")
		for range 100 {
			for _, err := range r.Execute(t.Context(), func() script { return script{returns(1), returns(2)} }) {
				require.NoError(t, err)
				break
			}
		}
	})
}

func TestAStreamThatNobodyRangesOverIsClosed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newStreamRig(t, streamSpec{})
		two := func() script { return script{returns(1), returns(2)} }
		for range 1000 {
			r.ExecuteAsync(t.Context(), two)
		}
		late, slow := r.ExecuteResult(t.Context(), two), r.ExecuteResult(t.Context(), two)
		synctest.Wait()
		require.Equal(t, 1002, r.Stats().Streams)

		var got []int
		for n, err := range slow.Value {
			require.NoError(t, err)
			got = append(got, n)
			time.Sleep(time.Hour)
		}
		assert.Equal(t, []int{1, 2}, got, "a reader may take its time")
		st := r.Stats()
		assert.Equal(t, []int{0, 0, 1002}, []int{st.Streams, st.Abandoned, int(st.Calls)})
		var last error
		for _, last = range late.Value {
		}
		assert.ErrorIs(t, last, timeout.ErrExceeded)
	})
}
