package resilienthttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestStatusOfEachKindOfError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(base memory, settings ...string) error {
			return protect(t, resilienthttp.Options{Base: base}).set(settings...).fails(get(t, nowhere))
		}
		drained, _ := failingOver(t, resilienthttp.Options{}, stall)
		limited := protect(t, resilienthttp.Options{Base: says(200, "")}).set("ratelimit.rate=0.001", "ratelimit.burst=1", "ratelimit.enabled=true")
		limited.expect(get(t, nowhere), 200)
		for want, errs := range map[int][]error{
			200: {nil},
			499: {context.Canceled},
			500: {errors.New("ours"), &command.PanicError{Value: context.Canceled}},
			502: {
				failing(func(*http.Request) (*http.Response, error) { return nil, io.EOF }),
				&resilienthttp.StatusError{Code: 429}, resilienthttp.ErrOutcomeUnknown,
			},
			503: {failing(stall, "circuit.mode=force_open"), limited.fails(get(t, nowhere)), drained.set("endpoints.drained=a,b").fails(get(t, "http://a.test"))},
			504: {failing(stall), context.DeadlineExceeded},
		} {
			for _, err := range errs {
				assert.Equal(t, want, resilienthttp.StatusOf(err), "%v", err)
			}
		}
	})
}
