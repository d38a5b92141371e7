// Package bearer checks the token in a request's Authorization header.
package bearer

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Check reports whether r has a bearer token, and whether that is token.
func Check(r *http.Request, token string) (given, right bool) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return false, false
	}
	// Digests are equally long, so the time taken tells nothing of the length.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(text))), sha256.Sum256([]byte(token))
	return true, subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
