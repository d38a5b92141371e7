// Package redact makes the text of errors and panics fit to be shown or stored:
// short, valid UTF-8, and without the credentials and queries of URLs.
package redact

import (
	"fmt"
	"regexp"
	"strings"
)

// LogLimit is how many bytes of an error or a panic go into a log line or a span.
const LogLimit = 2048

var (
	// Within quotes, as a url.Error has it, a query may hold spaces and escaped quotes.
	query       = regexp.MustCompile(`("[^\s"?]*/[^\s"?]*)\?(?:\\.|[^"\\])+|(/[^\s"?]*)\?[^\s"]+`)
	credentials = regexp.MustCompile(`//[^\s"/?]*@`)
)

// Error is Text for err's text. It survives a panic in err's Error method.
func Error(err error, limit int) string { return Text(fmt.Sprint(err), limit) }

// Text returns text as valid UTF-8, without the query and the credentials of any
// URL or path in it. Of a text longer than limit bytes it keeps both ends, since
// Go puts an error's cause last. It clips first, so that the patterns, which are
// slow, never see more than limit bytes.
func Text(text string, limit int) string {
	if len(text) <= limit {
		return Valid(withoutSecrets(text))
	}
	head, tail := text[:limit/2], text[safeStart(text, len(text)-limit/2):]
	return join(withoutSecrets(withoutOpenCredentials(head)), withoutSecrets(tail))
}

// Clip keeps both ends of a text longer than limit bytes, and removes no secret.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return join(text[:limit/2], text[len(text)-limit/2:])
}

// Valid returns text as valid UTF-8. An exporter drops a whole batch for one bad string.
func Valid(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

// join also drops the halves of characters that a cut left.
func join(head, tail string) string {
	return strings.ToValidUTF8(head, "") + " … " + strings.ToValidUTF8(strings.TrimLeft(tail, " "), "")
}

func withoutSecrets(text string) string {
	if strings.Contains(text, "?") {
		text = query.ReplaceAllString(text, "$1$2")
	}
	if strings.Contains(text, "@") {
		text = credentials.ReplaceAllString(text, "//")
	}
	return text
}
