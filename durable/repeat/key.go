package repeat

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"

	"github.com/resilient/resilient"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/httpx"
)

// keyFormat is how a job writes its Idempotency-Key. It is stored with the job,
// since a key that changed with an upgrade would let a request run twice.
type keyFormat int

const (
	rawKey    keyFormat = 0 // durable.Info.Key as it is, for every attempt
	quotedKey keyFormat = 2 // a String of RFC 9651, as the IETF draft asks
)

// plainKey matches the keys that are sent readable. With its quotes such a key
// is no longer than a UUID, which is all that some servers take.
var plainKey = regexp.MustCompile(`^[\w./-]{1,34}$`)

// idempotencyKey returns the header's value, after so many earlier keys of this step.
func idempotencyKey(format keyFormat, info durable.Info, earlier int) string {
	key := info.Key
	if format == rawKey {
		return key
	}
	if earlier > 0 {
		key = fmt.Sprint(key, "/", earlier+1)
	}
	if !plainKey.MatchString(key) {
		sum := sha256.Sum256([]byte(key))
		key = hex.EncodeToString(sum[:16])
	}
	return `"` + key + `"`
}

// effect is what a failed attempt tells about the server's work. A server may
// replay its first answer for a key for ever, so a retry after a failure needs a
// new key. A new key after a request that has succeeded would run it twice.
type effect int

const (
	unknown      effect = iota // the request may have succeeded
	notSent                    // the server never saw it
	failed                     // this request failed
	failedBefore               // the server replayed a failure, so none with this key succeeded
)

func effectOfResponse(resp *http.Response) effect {
	status, meaning := resp.StatusCode, httpx.Of(resp)
	switch {
	case status < 400, status == http.StatusConflict: // 409 also says that the first request still runs
		return unknown
	case status >= 500 && meaning.Permanent: // it may yet be carried out
		return unknown
	case meaning.Replayed:
		return failedBefore
	case status > http.StatusInternalServerError: // a gateway may have lost the answer
		return unknown
	}
	return failed
}

func effectOfError(err error) effect {
	if errors.Is(err, resilient.ErrOutcomeUnknown) {
		return unknown
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && (e.Op == "dial" || e.Op == "proxyconnect") {
		return notSent
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return notSent
	}
	return unknown
}

// after returns the checkpoint that follows a failed attempt. Once a request
// may have succeeded, a later failure proves nothing: it may come from a layer
// in front of the one that knows the key.
func (c checkpoint) after(e effect, interrupted bool) checkpoint {
	switch {
	case e == unknown:
		c.MayHaveSucceeded = true
	case e == failedBefore, e == failed && !c.MayHaveSucceeded && !interrupted:
		c.UsedKeys++
		c.MayHaveSucceeded = false
	}
	return c
}
