package adminapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// CheckBearer reports whether r has a bearer token in its Authorization header,
// and whether that is token.
func CheckBearer(r *http.Request, token string) (given, right bool) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return false, false
	}
	// Digests are equally long, so the time taken tells nothing of the length.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(text))), sha256.Sum256([]byte(token))
	return true, subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
