package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/ops/redact"
)

func TestURLsLoseTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://me:pw@host/a?key=k&b=/c?d": EOF`: `Get "https://host/a": EOF`,
		"https://me:p@w@host?key=k and //host?to=a@b":  "https://host and //host",
		`Get "//host/a?q={\"n\": 1}&key=k": EOF`:       `Get "//host/a": EOF`,
		"postgres://me:pw@db:5432/app is down":         "postgres://db:5432/app is down",
		`invalid request :path "/a?key=k"`:             `invalid request :path "/a"`,
	} {
		assert.Equal(t, want, redact.URLs(text))
	}
}

func TestOtherTextStaysWhole(t *testing.T) {
	for _, text := range []string{
		"", "WHERE id IN (?,?) AND n = ?1", "no mailbox for ann@example.com", `did you mean "users/Get"?`, "is it at /admin? Check", "https://host/@ann",
	} {
		assert.Equal(t, text, redact.URLs(text))
	}
}
