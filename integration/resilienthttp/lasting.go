package resilienthttp

import (
	"iter"
	"net/http"
	"slices"
	"strings"
)

const eventStream = "text/event-stream"

// streamTypes are the media types of responses that go on for as long as the client likes.
var streamTypes = []string{
	eventStream, "application/x-ndjson", "application/ndjson", "application/jsonl",
	"application/json-seq", "application/stream+json", "multipart/x-mixed-replace",
}

// mediaType returns an item of Content-Type or Accept in lower case, with no parameters.
func mediaType(value string) string {
	value, _, _ = strings.Cut(value, ";")
	return strings.ToLower(strings.TrimSpace(value))
}

func isStreamType(value string) bool {
	return value != "application/json" && slices.Contains(streamTypes, mediaType(value)) // the usual one first, for speed
}

// acceptsStream reports whether req accepts some kind of stream, and whether it
// accepts nothing else.
func acceptsStream(req *http.Request) (some, only bool) {
	other := false
	for item := range listed(req.Header["Accept"]) {
		if isStreamType(item) {
			some = true
		} else {
			other = true
		}
	}
	return some, some && !other
}

// takesOver reports whether req asks for its connection, as for a WebSocket or a
// tunnel. Some clients add an offer of TLS or of a later HTTP to every request.
func takesOver(req *http.Request) bool {
	for protocol := range listed(req.Header["Upgrade"]) {
		name, _, _ := strings.Cut(protocol, "/")
		if !slices.Contains([]string{"h2c", "h2", "http", "tls"}, strings.ToLower(name)) {
			return true
		}
	}
	return req.Method == http.MethodConnect
}

// listed yields the items of a header that is a list.
func listed(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rest := range values {
			for rest != "" {
				var item string
				item, rest, _ = strings.Cut(rest, ",")
				if item = strings.TrimSpace(item); item != "" && !yield(item) {
					return
				}
			}
		}
	}
}
