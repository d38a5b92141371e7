package httpx

import (
	"slices"
	"strings"
)

var (
	credentialWords = []string{"auth", "cookie", "credential", "jwt", "key", "password", "secret", "session", "token"}
	accountWords    = []string{"account", "client-id", "client_id", "customer", "organization", "project", "tenant"}
	// perRequestWords mark a key or a token that is new in each request.
	perRequestWords = []string{"continuation", "idempotency", "next", "page", "websocket-key"}
)

// NamesCredential reports whether a header or a query parameter is named like one
// that holds a credential.
func NamesCredential(name string) bool {
	name = strings.ToLower(name)
	return mentions(name, credentialWords) && !mentions(name, perRequestWords)
}

// NamesCaller is [NamesCredential], and is also true of a name such as X-Tenant,
// which says for whom a credential acts.
func NamesCaller(name string) bool {
	return NamesCredential(name) || mentions(strings.ToLower(name), accountWords)
}

func mentions(name string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}
