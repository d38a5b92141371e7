package resilienthttp_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestPriorityCrossesOnlyTheHopsThatTrustIt(t *testing.T) {
	last, _ := guard(t, resilienthttp.ServerOptions{Priority: resilienthttp.PriorityOf}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, int(bulkhead.PriorityOf(r.Context())))
	})
	backend := listen(t, false, last)
	c := backend.protected(t)
	forward := func(w http.ResponseWriter, r *http.Request) {
		next := get(t, backend.URL).WithContext(r.Context())
		next.Header = r.Header // as a proxy does
		_, text, err := fetch(c, next)
		assert.NoError(t, err)
		fmt.Fprint(w, text)
	}
	trusting, _ := guard(t, resilienthttp.ServerOptions{Priority: resilienthttp.PriorityOf}, forward)
	wary, _ := guard(t, resilienthttp.ServerOptions{}, forward)
	inner, edge := listen(t, false, trusting), listen(t, false, wary)
	for _, p := range []bulkhead.Priority{bulkhead.Low, bulkhead.Normal, bulkhead.High} {
		ctx := bulkhead.WithPriority(t.Context(), p)
		assert.Equal(t, fmt.Sprint(int(p)), c.expect(get(t, inner.URL).WithContext(ctx), 200))
		assert.Equal(t, "0", c.expect(get(t, edge.URL).WithContext(ctx), 200))
	}
	assert.Equal(t, "0", visit(last, "Resilient-Priority", "urgent").Body.String())
}
