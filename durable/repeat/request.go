package repeat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/httpx/httpstatus"
	"github.com/resilient/resilient/internal/httpx/retryafter"
	"github.com/resilient/resilient/retrypolicy"
)

const (
	userAgent    = "resilient-repeat"
	maxRedirects = 10
)

// newTransport connects anew for each attempt: that follows a change in DNS, and
// keeps net/http from sending a request again that nobody has counted.
func newTransport() http.RoundTripper {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20}
}

// attempt makes the request of the step that ctx was made for, once.
func (r *Repeater) attempt(ctx context.Context, in input) (Answer, error) {
	info, _ := durable.Current(ctx)
	call := in.Call(info.Step)
	if info.Step == durable.RunStep && (call.Method == http.MethodGet || call.Method == http.MethodHead) {
		// This is a poll. It has no key, since each attempt needs a new answer.
		answer, _, err := r.send(ctx, in, call, "")
		return answer, err
	}
	saved, err := loadCheckpoint(info)
	if err != nil {
		return Answer{}, err
	}
	answer, effect, err := r.send(ctx, in, call, idempotencyKey(in.Key, info, saved.UsedKeys))
	return answer, saved.after(effect, info.Interrupted).attach(info, err)
}

// send makes one request, with its redirects. The effect applies to an error.
func (r *Repeater) send(ctx context.Context, in input, call Call, key string) (Answer, effect, error) {
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	// A transport of the user's may send a request again, and show only its last answer.
	var unanswered atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { unanswered.Add(1) }})
	req, err := call.request(ctx, key)
	if err == nil {
		err = r.permit(in, req.URL)
	}
	if err != nil {
		return Answer{}, notSent, retrypolicy.Permanent(err)
	}

	var unfollowed error
	var mayBeDone bool // only 307 and 308 redirect a request that has not been carried out
	client := http.Client{Transport: r.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		status := next.Response.StatusCode
		if call.expects(status) {
			return http.ErrUseLastResponse
		}
		mayBeDone = mayBeDone || status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect
		unfollowed = redirect(next, via)
		if unfollowed == nil {
			unfollowed = r.permit(in, next.URL)
		}
		if unfollowed != nil {
			return http.ErrUseLastResponse
		}
		unanswered.Add(-1)
		return nil
	}}
	var answer Answer
	var effect effect
	resp, err := client.Do(req)
	if err != nil {
		effect, err = effectOfError(err), networkError(ctx, err, in.Timeout)
	} else {
		defer resp.Body.Close()
		unanswered.Add(-1)
		answer.Status, effect = resp.StatusCode, effectOfResponse(resp)
		err = askedWait(call.check(ctx, resp, unfollowed, in.Timeout), resp, max(in.Wait, in.MaxWait))
	}
	if mayBeDone || unanswered.Load() > 0 {
		effect = unknown
	}
	return answer, effect, err
}

// check returns an error unless resp counts as a success. unfollowed is why it
// was not followed, if it is a redirect.
func (c Call) check(ctx context.Context, resp *http.Response, unfollowed error, timeout time.Duration) error {
	status := httpstatus.Text(resp.StatusCode)
	switch {
	case unfollowed != nil:
		return fmt.Errorf("%s, not followed: %w", status, unfollowed)
	case !c.expects(resp.StatusCode):
		return errors.New(status)
	case c.Text == "":
		return nil
	}
	switch err := find(resp.Body, []byte(c.Text)); {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s, without the expected text", status)
	case err != nil:
		return fmt.Errorf("%s, but reading the body: %w", status, networkError(ctx, err, timeout))
	}
	return nil
}

// permit holds u against this process's allow-list and the one stored with the job.
func (r *Repeater) permit(in input, u *url.URL) error {
	if err := r.allow.check(u); err != nil {
		return err
	}
	return in.Allow.check(u)
}

func (c Call) request(ctx context.Context, key string) (*http.Request, error) {
	secrets, err := c.secrets(true)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, c.Method, c.URL, bytes.NewReader(c.Body))
	if err != nil {
		return nil, errors.New("the stored request is not valid") // err would quote the URL
	}
	req.Header = http.Header{"User-Agent": {userAgent}, "Idempotency-Key": {key}}
	maps.Copy(req.Header, c.Header)
	maps.Copy(req.Header, secrets)
	if req.Header.Get("Idempotency-Key") == "" {
		req.Header.Del("Idempotency-Key")
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	return req, nil
}

// redirect readies the request that follows a redirect, or says why there is none.
func redirect(next *http.Request, via []*http.Request) error {
	previous := via[len(via)-1]
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case next.Method != previous.Method && next.Response.StatusCode != http.StatusSeeOther:
		// The GET might succeed, on a login page for one, with the work left undone.
		return fmt.Errorf("it would turn %s into %s: give the final URL, or expect this status", previous.Method, next.Method)
	}
	if via[0].Header.Get("Referer") == "" {
		next.Header.Del("Referer") // net/http's holds the query
	}
	// net/http knows only a few headers as secret, and gives even those to another port.
	for _, earlier := range via {
		if from, to := earlier.URL, next.URL; from.Scheme != to.Scheme || !strings.EqualFold(from.Hostname(), to.Hostname()) || portOf(from) != portOf(to) {
			maps.DeleteFunc(next.Header, func(name string, _ []string) bool {
				return name != "User-Agent" && name != "Accept" && name != "Content-Type" && name != "Idempotency-Key"
			})
		}
	}
	return nil
}

// find reads body until text occurs, in bounded memory. At its end it returns io.EOF.
func find(body io.Reader, text []byte) error {
	window := make([]byte, 2*len(text)+32<<10)
	for kept := 0; ; {
		n, err := body.Read(window[kept:])
		if bytes.Contains(window[max(kept-len(text), 0):kept+n], text) {
			return nil
		}
		if err != nil {
			return err
		}
		kept += n
		if kept == len(window) {
			kept = copy(window, window[kept-len(text):])
		}
	}
}

// askedWait marks err with resp's Retry-After, cut to longest so that the policy does not give up over it.
func askedWait(err error, resp *http.Response, longest time.Duration) error {
	if wait, ok := retryafter.Of(resp.Header); ok {
		return retrypolicy.After(err, min(wait, longest))
	}
	return err
}

// networkError keeps the cause of err, but not the URL, nor what the server sent.
// For that reason it does not wrap err.
func networkError(ctx context.Context, err error, timeout time.Duration) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", timeout)
	}
	if ctx.Err() != nil {
		return ctx.Err() // the queue says why
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	proxy := ""
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "proxyconnect" {
		proxy = "the proxy: "
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New("looking up the host: " + e.Err)
	} else if e, ok := errors.AsType[*os.SyscallError](err); ok {
		err = e.Err
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the server closed the connection")
	}
	// net/http puts all that it repeats of a request or an answer in quotes.
	text, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New(proxy + strings.TrimRight(text, ": "))
}
