package retrypolicy_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
)

func TestACallIsNotRunOnlyIfNoAttemptRan(t *testing.T) {
	rejected := errs.MarkNotRun(errors.New("rejected"), true)
	for _, last := range []error{rejected, retrypolicy.Permanent(rejected)} {
		for first, want := range map[error]bool{errors.New("lost"): false, rejected: true} {
			endings := []error{first, last}
			err := retrypolicy.New[int]().MaxAttempts(2).Every(0).Run(t.Context(), func() (err error) {
				err, endings = endings[0], endings[1:]
				return err
			})
			assert.ErrorIs(t, err, rejected)
			assert.Equal(t, want, errs.NotRun(err))
		}
	}
}
