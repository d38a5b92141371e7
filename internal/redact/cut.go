package redact

import "strings"

// A cut can part a secret from the characters by which the patterns know it.
// The functions here move a cut so that no piece of a secret is left beside it.
// When in doubt, they drop more.

// wordEnds are the characters that end credentials and a query without quotes.
const wordEnds = " \t\n\f\r\""

// withoutOpenCredentials drops the end of head if it may be credentials whose
// "@" was cut off.
func withoutOpenCredentials(head string) string {
	start := strings.LastIndexAny(head, wordEnds+"/?") + 1
	if strings.HasSuffix(head[:start], "//") {
		return head[:start]
	}
	return head
}

// safeStart returns the first position at or after cut that is not inside a secret.
func safeStart(text string, cut int) int {
	wordEnd := indexAnyFrom(text, cut, wordEnds)
	if !strings.Contains(text[:wordEnd], "?") && !strings.Contains(text[cut:wordEnd], "@") {
		return cut
	}
	if !inQuotedQuery(text[:wordEnd]) {
		return wordEnd
	}
	quote := indexAnyFrom(text, wordEnd, `"`)
	for quote < len(text) && isEscaped(text, quote) {
		quote = indexAnyFrom(text, quote+1, `"`)
	}
	return quote
}

// inQuotedQuery reports whether text may end inside the query of a quoted URL.
func inQuotedQuery(text string) bool {
	const maxQuotes = 1000 // bounds the search in a text full of escaped quotes
	for range maxQuotes {
		quote := strings.LastIndexByte(text, '"')
		if quote < 0 {
			return false
		}
		end := indexAnyFrom(text, quote+1, wordEnds+"?")
		if strings.HasPrefix(text[end:], "?") && strings.Contains(text[quote:end], "/") {
			return true
		}
		if !isEscaped(text, quote) {
			return false
		}
		text = text[:quote]
	}
	return true
}

func isEscaped(text string, i int) bool { return strings.HasSuffix(text[:i], `\`) }

// indexAnyFrom returns the position of the first of chars at or after from, or
// the length of text.
func indexAnyFrom(text string, from int, chars string) int {
	if i := strings.IndexAny(text[from:], chars); i >= 0 {
		return from + i
	}
	return len(text)
}
