package resilienthttp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/resilient/resilient/internal/httpx"
	"github.com/resilient/resilient/retrypolicy"
)

// Judge is the default rule for what an attempt's outcome means. It gets either
// a response or an error. It returns nil for an answer, which goes to the caller
// as it is, or else the failure, which is retried where that is safe. It never
// sees the error of a malformed request, nor one from reading a response's body.
//
// A failure counts against the host, unless the response throttles. A rule can say
// otherwise with command.Classified, where command.Ignore is neither success nor
// failure. It can also use retrypolicy.Permanent and retrypolicy.After.
//
// Errors are failures, as are 408, each 5xx but 501, a gRPC status of a server in
// trouble, and throttling: 429, GitHub's 403, AWS's 400 or 503, and a 4xx that says to retry.
// These failures are permanent: 505, 511, one with X-Should-Retry or Stripe-Should-Retry
// false, a certificate that either side refuses, and a host that does not speak TLS.
func Judge(_ *http.Request, resp *http.Response, err error) error {
	switch {
	case err == nil:
		return responseFailure(resp)
	case untrusted(err):
		return retrypolicy.Permanent(err)
	}
	return err
}

func responseFailure(resp *http.Response) error {
	m := httpx.Of(resp)
	if m.Kind == httpx.Answer {
		return nil
	}
	err := error(&StatusError{Code: resp.StatusCode})
	if resp.StatusCode < http.StatusBadRequest {
		err = rpcError(httpx.RPCCode(resp.Header))
	}
	if m.Permanent {
		return retrypolicy.Permanent(err)
	}
	return err
}

func untrusted(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" { // a TLS alert, whose type is private
		return strings.Contains(op.Error(), "certificate")
	}
	return is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) ||
		is[x509.UnknownAuthorityError](err) || is[x509.HostnameError](err) || is[x509.CertificateInvalidError](err)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// complaints are how net/http refuses a malformed request. It gives them no type.
var complaints = []string{
	"unsupported protocol scheme",
	"http: no Host in request URL",
	"invalid Host header",
	": invalid port",
	"invalid request :path",
	"invalid Trailer key",
	"net/http: invalid header",
	"net/http: invalid trailer",
	"net/http: invalid method",
	"can't write control character in Request.URL",
	"http: Request.ContentLength=",
	"http: ContentLength=",
	"http2: request body larger than specified content length",
	"http2: invalid ",
	"request header list larger than peer's advertised limit",
}

// malformed reports whether err is the fault of req and says nothing of its host.
func malformed(req *http.Request, err error) bool {
	text := err.Error()
	return req.Header == nil || slices.ContainsFunc(complaints, func(c string) bool { return strings.Contains(text, c) })
}
