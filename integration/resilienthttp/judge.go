package resilienthttp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/resilient/resilient/retrypolicy"
)

// Judge is the default rule for what an attempt's outcome means. It gets either
// a response or an error. It returns nil for an answer, which goes to the caller
// as it is, or else the failure, which is retried where that is safe. It never
// sees the error of a malformed request, nor one from reading a response's body.
//
// A failure counts against the host, unless its status is 429. A rule can say
// otherwise with command.Classified, where command.Ignore is neither success nor
// failure. It can also use retrypolicy.Permanent and retrypolicy.After.
//
// Errors are failures, as are 408, 429, and each 5xx but 501. These failures are
// permanent: 505, 511, a certificate that either side refuses, and a host that
// does not speak TLS.
func Judge(_ *http.Request, resp *http.Response, err error) error {
	switch {
	case err == nil:
		return statusFailure(resp.StatusCode)
	case untrusted(err):
		return retrypolicy.Permanent(err)
	}
	return err
}

func statusFailure(code int) error {
	switch {
	case code == http.StatusHTTPVersionNotSupported || code == http.StatusNetworkAuthenticationRequired:
		return retrypolicy.Permanent(&StatusError{Code: code})
	case code == http.StatusRequestTimeout || code == http.StatusTooManyRequests,
		code/100 == 5 && code != http.StatusNotImplemented:
		return &StatusError{Code: code}
	}
	return nil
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
