package resilienthttp

import (
	"cmp"
	"net/http"
	"strings"
)

// shape is an FNV-1a hash of a request's route.
type shape uint64

const (
	fnvOffset shape = 14695981039346656037
	fnvPrime  shape = 1099511628211
)

// shapeOf returns the route by which req's latency is learned: its host, its method,
// its path without the ids, and the names in its query, since a long poll may differ
// from a quick read by no more than "?wait=". AWS names the operation in a header.
//
// An id that is taken for a word only makes a route with no history. Two routes that
// are taken for one could have a slow call cut, so a word is an id only if it is
// plainly one.
func shapeOf(req *http.Request) uint64 {
	h := fnvOffset.add(cmp.Or(req.Method, http.MethodGet)).add(req.URL.Host).addWords(req.URL.Path)
	for query := req.URL.RawQuery; query != ""; {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		name, _, _ := strings.Cut(pair, "=")
		h = h.add("?").addWords(name)
	}
	if req.Method == http.MethodPost {
		h = h.add(firstValue(req.Header, "X-Amz-Target"))
	}
	return uint64(h)
}

func (h shape) add(text string) shape {
	for i := range len(text) {
		h = (h ^ shape(text[i])) * fnvPrime
	}
	return h
}

// addWords adds text with a star for each id. Words end at "/", "." and ":".
func (h shape) addWords(text string) shape {
	start, digits := 0, 0
	for i := 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == '/' || text[i] == '.' || text[i] == ':':
			word := text[start:i]
			if isID(len(word), digits) {
				word = "*"
			}
			h, start, digits = h.add(word).add("/"), i+1, 0
		case '0' <= text[i] && text[i] <= '9':
			digits++
		}
	}
	return h
}

// isID tells "7", "order-1234" and "cus_NffrFeUfNV2Hib" from "v1" and "oauth2".
func isID(length, digits int) bool {
	const manyDigits, longWord = 3, 16
	return digits >= manyDigits || digits > 0 && (digits == length || length >= longWord)
}

// firstValue is Header.Get for a name that is already canonical, at a third of the cost.
func firstValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
