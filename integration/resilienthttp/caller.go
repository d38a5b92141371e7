package resilienthttp

import (
	"hash/maphash"
	"net/http"
	"strconv"
	"strings"

	"github.com/resilient/resilient/internal/httpx"
)

// callerOf returns a hash of req's host and of all that says who is asking. To take
// one caller for two only learns no pace, while to take two for one would let a spent
// key slow another. So each client has its own seed: its Base may add a key unseen.
func callerOf(req *http.Request, seed maphash.Seed) string {
	var sum uint64 // in which the order does not matter
	add := func(name, value string) { sum += maphash.Comparable(seed, [2]string{name, value}) }
	for name, values := range req.Header {
		if httpx.NamesCaller(name) {
			add(name, withoutSignature(strings.Join(values, ",")))
		}
	}
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		if name, value := parameter(pair); httpx.NamesCaller(name) {
			add(name, value)
		}
	}
	if req.URL.User != nil {
		add("user", req.URL.User.String())
	}
	if sum == 0 { // a webhook or a bot has its key in the path
		for segment := range strings.SplitSeq(req.URL.Path, "/") {
			if looksSecret(segment) {
				add("path", segment)
			}
		}
	}
	add(strings.ToLower(req.URL.Host), req.Host)
	return strconv.FormatUint(sum, 36)
}

// withoutSignature returns the key's id if value is a signature of AWS, which is new in each request.
func withoutSignature(value string) string {
	if _, credential, ok := strings.Cut(value, " Credential="); ok && strings.HasPrefix(value, "AWS4-") {
		value, _, _ = strings.Cut(credential, "/")
	}
	return value
}

// looksSecret reports whether a segment of a path is long and random. A UUID is
// taken for the id of a resource.
func looksSecret(segment string) bool {
	const shortest, uuidLength = 20, 36
	uuid := len(segment) == uuidLength && strings.Count(segment, "-") == 4
	return len(segment) >= shortest && !uuid && (strings.ContainsAny(segment, "0123456789") || strings.ToLower(segment) != segment)
}
