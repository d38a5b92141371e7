package fallback_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/fallback"
)

func TestDo(t *testing.T) {
	fails := func(context.Context, int) (string, error) { return "partial", io.EOF }
	answers := func(err error) fallback.Func[int, string] {
		return func(context.Context, int, error) (string, error) { return "spare", err }
	}
	v, err := fallback.Do(t.Context(), 1, fails, answers(nil))
	require.NoError(t, err)
	assert.Equal(t, "spare", v)

	v, err = fallback.Do(t.Context(), 1, fails, answers(io.EOF))
	assert.Equal(t, "partial", v)
	assert.Equal(t, io.EOF, err, "declined")

	_, err = fallback.Do(t.Context(), 1, fails, answers(io.ErrClosedPipe))
	assert.ErrorIs(t, err, io.EOF)
	assert.ErrorIs(t, err, io.ErrClosedPipe)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = fallback.Do(ctx, 1, fails, answers(nil))
	assert.Equal(t, io.EOF, err)
}

type manyErrors []error

func (manyErrors) Error() string { return "many" }

func TestDecliningAnErrorThatCannotBeCompared(t *testing.T) {
	fails := func(context.Context, int) (int, error) { return 0, manyErrors{io.EOF} }
	_, err := fallback.Do(t.Context(), 0, fails, func(_ context.Context, _ int, cause error) (int, error) { return 0, cause })
	assert.Equal(t, manyErrors{io.EOF}, err)
}

func TestCallerThatCancelsDuringTheFallbackGetsAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := fallback.Do(ctx, 0, func(context.Context, int) (int, error) { return 0, io.EOF },
		func(context.Context, int, error) (int, error) {
			cancel()
			return 0, nil
		})
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, io.EOF)
}
