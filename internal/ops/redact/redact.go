// Package redact takes secrets out of text that is shown or stored.
package redact

import (
	"regexp"
	"strings"
)

var (
	// Within quotes, as a url.Error has it, a query may hold spaces and escaped quotes.
	query       = regexp.MustCompile(`("[^\s"?]*/[^\s"?]*)\?(?:\\.|[^"\\])+|(/[^\s"?]*)\?[^\s"]+`)
	credentials = regexp.MustCompile(`//[^\s"/?]*@`)
)

// URLs returns text without the query and the credentials of any URL or path in it.
func URLs(text string) string {
	if !strings.ContainsAny(text, "?@") {
		return text
	}
	return credentials.ReplaceAllString(query.ReplaceAllString(text, "$1$2"), "//")
}
