package redact_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/redact"
)

func TestURLsLoseTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://me:pw@host/a?key=k&b=/c?d": EOF`: `Get "https://host/a": EOF`,
		"https://me:p@w@host?key=k and //host?to=a@b":  "https://host and //host",
		`Get "//host/a?q={\"n\": 1}&key=k": EOF`:       `Get "//host/a": EOF`,
		"postgres://me:pw@db:5432/app is down":         "postgres://db:5432/app is down",
		`invalid request :path "/a?key=k"`:             `invalid request :path "/a"`,
	} {
		assert.Equal(t, want, redact.Text(text, redact.LogLimit))
	}
}

func TestOtherTextStaysWhole(t *testing.T) {
	for _, text := range []string{
		"", "WHERE id IN (?,?) AND n = ?1", "no mailbox for ann@example.com", `did you mean "users/Get"?`, "is it at /admin? Check", "https://host/@ann",
	} {
		assert.Equal(t, text, redact.Text(text, redact.LogLimit))
	}
}

func TestNoCutExposesAPieceOfASecret(t *testing.T) {
	quoted := `Get "https://host/a?q=Z Z \"Z\" Z&Z=ZZ": EOF`
	pieces := []string{ // every Z is secret
		"postgres://ZZ:ZZZ@ZZ@db:5432/app", "https://host?ZZ=ZZZZ", "/path?Z=Z/Z?Z", quoted, fmt.Sprintf("%q", quoted[:22]+` Z&Z=Z"`),
		`"https://ZZZ:ZZ@host/a?ZZ ZZ"`, "plain words", `near "x"`, "id IN (?,?)", "ann@example.com", "żółć",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var words []string
		for range 5 {
			words = append(words, pieces[random.IntN(len(pieces))])
		}
		text := strings.Join(words, " ")
		for limit := 0; limit <= len(text)+1; limit += 2 {
			got := redact.Text(text, limit)
			require.NotContains(t, got, "Z", "%s at %d", text, limit)
			require.True(t, utf8.ValidString(got) && len(got) <= limit+len(" … "), got)
		}
	}
}

func TestALongTextKeepsBothEnds(t *testing.T) {
	for _, middle := range []string{"x", "é", "a b ", "?,", "/a?b ", "a@b ", `"k":"v",`} {
		text := "loading the user: " + strings.Repeat(middle, 10_000) + ": connection refused"
		for _, got := range []string{redact.Text(text, 200), redact.Clip(text, 200)} {
			assert.Regexp(t, `^loading the user: .* … .*connection refused$`, got)
			assert.LessOrEqual(t, len(got), 205)
		}
	}
	long := `Get "https://host/a?` + strings.Repeat("k=v w&", 10_000) + `": EOF`
	assert.Equal(t, `Get "https://host/a … ": EOF`, redact.Text(long, 200))
}

type brokenError struct{}

func (brokenError) Error() string { panic("boom") }

func TestAnyErrorGivesValidText(t *testing.T) {
	assert.Contains(t, redact.Error(brokenError{}, 200), "boom")
	assert.Equal(t, "a\ufffdb", redact.Error(errors.New("a\xffb"), 200))
}

func BenchmarkErrorOf10MiB(b *testing.B) {
	for name, piece := range map[string]string{"urls": "https://me:pw@host/a?k=v ", "one word": "/?", "escaped quotes": `\"?`} {
		err := errors.New(strings.Repeat(piece, 10<<20/len(piece)))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				redact.Error(err, redact.LogLimit)
			}
		})
	}
}
