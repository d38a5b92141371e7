package resilienthttp

import (
	"context"
	"errors"
	"net/http"

	"github.com/resilient/resilient/internal/httpx/httpstatus"
)

// fallback calls the user's, and fills in what its response leaves out.
func (t *Transport) fallback(_ context.Context, x *exchange, cause error) (*reply, error) {
	shown := withEarlierSends(x.req, cause)
	made, err := t.options.Fallback(x.req, shown) //nolint:bodyclose // the caller closes it
	switch {
	case errors.Is(shown, err): // it declines
		return nil, cause
	case err != nil:
		return nil, &scrubbed{err}
	case made == nil:
		return nil, errors.New("it returned neither a response nor an error")
	}
	resp := *made // which the user may hand to every caller
	if resp.Header = made.Header.Clone(); resp.Header == nil {
		resp.Header = http.Header{}
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	} else if resp.ContentLength == 0 && resp.Body != http.NoBody {
		resp.ContentLength = -1
	}
	if resp.Status == "" {
		resp.Status = httpstatus.Text(resp.StatusCode)
	}
	if resp.ProtoMajor == 0 {
		resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	}
	return &reply{resp: &resp}, nil
}
