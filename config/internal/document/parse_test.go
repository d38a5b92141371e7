package document_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/internal/document"
)

const clean = `defaults:
  timeout.limit: 2s
commands:
  users.get:
    circuit.failure_rate: 0.3
    retry.enabled: true
    retry.max_attempts: 4
`

func flat(doc config.Document) map[string]map[string]string {
	all := map[string]map[string]string{"*": maps.Collect(doc.Defaults.All())}
	for name, values := range doc.Commands {
		all[name] = maps.Collect(values.All())
	}
	return all
}

func inUTF16(text string) string {
	out := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

var spellings = map[string]string{
	"clean":              clean,
	"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
	"BOM":                "\ufeff" + clean,
	"UTF-16":             inUTF16(clean),
	"tabs on idle lines": strings.ReplaceAll(clean, "\n", "\n\t\r\n \t# why\n") + "\t",
	"no final newline":   strings.TrimSpace(clean),
	"document markers":   "---\n# first\n---\n" + clean + "...\n---\n",
	"comments":           "# é\n" + strings.ReplaceAll(clean, "\n", " # why\n\n"),
	"nested": `
defaults:
  timeout: {limit: 2s}
commands:
  users.get:
    retry: {enabled: true, max_attempts: 4}
    circuit.failure_rate: 30%`,
	"quoted, other case": `
Defaults: {TIMEOUT: {Limit: "2S"}}
COMMANDS:
  "users.get": {Retry.Enabled: On, retry: {Max-Attempts: '4'}, circuit.failure_rate: "30 %"}`,
	"empty sections": clean + "    cache:\n    hedge: {}\n  orders.list:\n  mail: []\n  db: {retry: ~}\n",
	"JSON with tabs": "{\n\t\"defaults\":{\"timeout\":{\"limit\":\"2s\"}},\n\t\"commands\": {\n\t\t\"users.get\": {\"retry.enabled\":true," +
		"\"retry.max_attempts\":4.0,\"circuit\":{\"failure_rate\":3e-1}}\n\t}\n}",
	"anchors": `
x-shared:
  limit: &limit 2s
  weak: &weak {circuit.failure_rate: 0.9, retry.max_attempts: 9}
  strong: &strong {retry: {enabled: true, max_attempts: 8}, circuit: {failure_rate: 0.3}}
defaults: {timeout.limit: *limit}
commands:
  users.get:
    <<: [*strong, *weak]
    retry.max_attempts: 4`,
	"a merge is shallow, as YAML defines it": `
x-base: &base {retry: {delay: 1h}, circuit.failure_rate: 0.3}
defaults: {timeout.limit: 2s}
commands:
  users.get: {<<: *base, retry: {<<: {enabled: true, max_attempts: 2}, max_attempts: 4}}`,
}

func TestEverySpellingReadsLikeTheCleanFile(t *testing.T) {
	for name, text := range spellings {
		doc, err := document.Parse("f", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, map[string]map[string]string{
			"*":         {"timeout.limit": "2s"},
			"users.get": {"circuit.failure_rate": "0.3", "retry.enabled": "true", "retry.max_attempts": "4"},
		}, flat(doc), name)
		assert.Equal(t, clean, string(document.Format(doc)), name)
	}
}

// These are the places where JSON is not YAML, or not to YAML's parsers.
func TestAllValidJSONReads(t *testing.T) {
	for spelled, name := range map[string]string{
		`"users\/acme.Users\/Get"`: "users/acme.Users/Get",
		`"go \ud83d\ude80"`:        "go 🚀",
		"\"a \u2028 b\uffff\"":     "a \u2028 b\uffff",
		"\"a\"\n\t":                "a",
		`"<<"`:                     "<<",
	} {
		text := "\t{\"x-" + strings.Repeat("n", 200) + "\": [\"\x7f\u0085\\ud83d\", -0.0E+0, null, {\"" + strings.Repeat("k", 2000) + "\":[]}],\r" +
			`"commands": {` + spelled + `:{"retry.enabled":false}}}` + "\n\t\n"
		require.True(t, json.Valid([]byte(text)))
		for _, saved := range []string{text, "\ufeff" + text, inUTF16(text)} {
			doc, err := document.Parse("f", []byte(saved))
			require.NoError(t, err, spelled)
			assert.Equal(t, map[string]string{"retry.enabled": "false"}, flat(doc)[name], spelled)
		}
	}
}

func TestWaysToGiveNoSettings(t *testing.T) {
	for _, text := range []string{"{}", "# all off\n", "---\n", "defaults:\ncommands:\n", "null"} {
		doc, err := document.Parse("f", []byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, "{}\n", string(document.Format(doc)))
	}
}

var mistakes = map[string]string{
	"":                                "f: it is empty",
	"\ufeff \r\n":                     "f: it is empty",
	"\x00\x00\x00":                    "control characters",
	"defaults: {retry":                "did not find expected",
	"defaults:\n\tretry: {}":          "f: it is neither JSON nor YAML: yaml: line 2: found character that cannot start any token",
	"defaults: {}\n---\ncommands: {}": "f:2: a second document",
	"- defaults":                      "f:1: found a list",
	"defau":                           `f:1: found the text "defau"`,
	"default:\n  retry.enabled: true": `f:1: unknown section "default"`,
	"defaults: {}\nDefaults: {}":      `f:2: "defaults" is given twice, first on line 1`,
	"defaults:\n  retry.enabled:true": "a plain space after the colon",
	"defaults:\n  retry: true":        "f:2: defaults: retry takes keys: to switch it, write retry.enabled",
	"defaults:\n  retry:\n    delay:\u00a01s": `f:2: defaults: retry: found the text "delay:\u00a01s"`,
	"defaults:\n  bulkhead.limit: 1.000":      `"1.000" is not allowed`,
	`{"commands": {/* db */ "a": {}}}`:        "begin a comment with #",
	"defaults:\n  retry:\n  - enabled: true":  "f:2: defaults: retry: found a list",
	"defaults:\n  retyr: {enabled: true}":     `f:2: defaults: unknown feature "retyr": did you mean "retry"?`,
	"defaults:\n  retry:\n    attempts: 2":    `f:3: defaults: unknown key "retry.attempts": did you mean "retry.max_attempts"?`,
	"defaults:\n  timeout.limit:":             "f:2: defaults: timeout.limit has no value",
	"defaults:\n  timeout.limit: [1s]":        "f:2: defaults: timeout.limit takes one value",
	"defaults:\n  timeout.limit: 200":         "a duration needs a unit",
	"defaults:\n  [a]: 1":                     "f:2: defaults: a key must be plain text",
	`{"commands": {"a\qb": {}}}`:              "unknown escape character",
	"{\n\"defaults\": {} \"commands\": {}}":   "did not find expected ',' or '}'",
	"{\n\"commands\": {\"caf\xe9\": {}}}":     "f:2: this is not UTF-8",
	"{\n\"defaults\": {\n\"cache.ttl\": 5}}":  "f:3: defaults: cache.ttl",
	"x-a: &a.b {}":                            "did not find expected alphabetic or numeric character",
	"defaults: {<<: 1}":                       `f:1: defaults: found the text "1"`,
	"defaults: &a {<<: *a}":                   "refer to themselves",
	"commands:\n  '*': {}":                    `f:2: commands: "*" is not a command`,
	"commands:\n  \"a\\e[2J\": {}":            `f:2: commands: a command's name "a\x1b[2J" is not allowed`,
	"commands:\n  a:\n  b:\n  a:":             `f:4: commands: "a" is given twice, first on line 2`,

	"commands:\n  a:\n    circuit.failure_rate: 1.2":                "f:3: a: circuit.failure_rate: 1.2 is not allowed",
	"defaults:\n  retry: {delay: 1s}\n  RETRY.delay: 1s":            `f:3: defaults: "retry.delay" is given twice, first on line 2`,
	"defaults:\n  retry:\n    max_delay: 1s\n    max-delay: 2s":     `f:4: defaults: retry: "max_delay" is given twice, first on line 3`,
	`{"defaults": {"retry.enabled": true, "retry.enabled": false}}`: "is given twice",

	"defaults:\n  cache.ttl: \"1s\n  retry.delay: 1s\n":                       "line 2: found unexpected end of stream",
	"defaults:\n  retry.enabled: on\n  cache.ttl:\u00a01s\n  retry.delay: 1s": "line 3: could not find expected ':'",
	"commands:\n  a:\n    cache.ttl: 1s\n   retry:\n    delay: 1s\n  b:\n":    "did not find expected key",
	"commands:\n  a:\n    cache.ttl: 1s\n   retry.delay: 1s\n\n# b\n  b:\n":   "did not find expected key",
	"defaults: {}\ncommands:\n  a: *none\n  b:\n  c:\n":                       "unknown anchor 'none'",
	"defaults:\n  cache.ttl: 1s\n\tretry.delay: 1s\n  hedge.max: 1\n":         "found a tab",
	"defaults:\n  cache.ttl: 1s\n    retry.delay: 1s\n  hedge.max: 1\n":       "line 3: mapping values",
	"defaults:\n  cache: {ttl: 1s\n  retry.delay: 1s\n":                       "did not find expected ',' or '}'",
	"commands:\n  a:\n    cache.ttl: 1s\n   retry.delay: 1s":                  "did not find expected key",
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range mistakes {
		doc, err := document.Parse("f", []byte(text))
		assert.ErrorContains(t, err, want, "%q", text)
		assert.Zero(t, doc)
	}
}

func TestProblemsAreListedTogetherUpToABound(t *testing.T) {
	text := "commands:\n"
	for i := range 100 {
		text += fmt.Sprintf("  c%d: {bulkhead.limit: many}\n", i)
	}
	_, err := document.Parse("f", []byte(text))
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 21)
	assert.Contains(t, lines[19], "f:21: c19: bulkhead.limit")
	assert.Contains(t, lines[20], "too many problems")
}

func TestHugeAndRunawayDocumentsAreRefused(t *testing.T) {
	padded := clean + "#" + strings.Repeat("x", document.MaxSize-len(clean)-1)
	_, err := document.Parse("f", []byte(padded))
	require.NoError(t, err)
	_, err = document.Parse("f", []byte(padded+"x"))
	assert.EqualError(t, err, "f: larger than 4 MiB")

	bomb := "x-0: &a0 {retry.enabled: true}\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	_, err = document.Parse("f", []byte(bomb+"defaults: *a29\n"))
	assert.ErrorContains(t, err, "aliases expand too far")
}

func TestNamesThatMeanSomethingInYAMLSurviveFormat(t *testing.T) {
	values, err := config.ParseValues(map[string]string{"retry.enabled": "on"})
	require.NoError(t, err)
	doc := config.Document{Commands: map[string]config.Values{}}
	for _, name := range []string{"<<", "null", "~", "1.0", "a: b", "#a", "*a", "- a", "defaults", "🚀", "a\ufeff\uffff", "---", "...", strings.Repeat("🚀", 64), "é\u2028x", strings.Repeat("n ", 127) + "n"} {
		doc.Commands[name] = values
	}
	back, err := document.Parse("f", document.Format(doc))
	require.NoError(t, err)
	assert.Equal(t, flat(doc), flat(back))
}

// Whatever is accepted is valid and survives being written out; whatever is
// refused says where.
func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := document.Parse("f", data)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				require.True(t, strings.HasPrefix(line, "f:"), line)
			}
			return
		}
		for _, values := range doc.Commands {
			s := config.Default()
			doc.Defaults.ApplyTo(&s)
			values.ApplyTo(&s)
			require.NoError(t, s.Validate())
		}
		back, err := document.Parse("f", document.Format(doc))
		require.NoError(t, err)
		require.Equal(t, flat(doc), flat(back))
	})
}
