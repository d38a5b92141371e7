//go:build !race

package document_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fileconfig"
	"github.com/resilient/resilient/config/internal/document"
)

// numbered repeats a format that takes a number.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

func everyKey() string {
	text, defaults := "x-all: &all\n", config.Default()
	for _, k := range config.Keys() {
		text += fmt.Sprintf("  %s: %s\n", k.Name, k.Format(&defaults))
	}
	return text
}

const fiveKeys = `"c%[1]d":{"retry":{"max_attempts":%[1]d},"cache":{"ttl":"%[1]ds"},"timeout":{"limit":"1s"},"bulkhead":{"queue":%[1]d},"hedge":{"max":1}},`

// The costliest shapes, each as large as it may be. With no error it must load.
func costlyDocuments() map[string]struct{ text, err string } {
	const n = 299_000 // just within the limits on marks and on items
	repeat := strings.Repeat
	merges := numbered(700_000/len(config.Keys()), " m%d: {<<: *all}\n")
	distinct := " %[1]d:\n  retry.delay: %[1]ds\n  cache.ttl: %[1]ds\n  hedge.max: %[1]d\n  hedge.delay: %[1]ds\n" +
		"  timeout.limit: %[1]ds\n  timeout.total: %[1]ds\n  chaos.latency: %[1]ds\n  bulkhead.queue: %[1]d\n"
	return map[string]struct{ text, err string }{
		"10,000 commands in JSON":      {text: `{"commands":{` + numbered(10_000, fiveKeys) + `"z":{}}}`},
		"10,000 commands in flow YAML": {text: `{commands: {` + numbered(10_000, fiveKeys) + `}}`},
		"distinct values":              {text: "commands:\n" + numbered(n/18, distinct)},
		"merges beside values":         {text: everyKey() + "commands:\n" + merges + numbered(7_000, distinct) + "x-a: [" + repeat("a,", 115_000) + "]"},
		"flow list":                    {text: "{x-a: [" + repeat("aaaaaaaaaaaa,", n) + "]}"},
		"block pairs":                  {text: numbered(n/2, "x-%d: a\n")},
		"nested lists":                 {text: "{x-a: [" + repeat(repeat("[", 9_000)+repeat("]", 9_000)+",", 33) + "]}"},
		"comments":                     {text: "x-a: a\n" + repeat("# a\n\n", n)},
		"documents":                    {text: repeat("---\n", n)},
		"JSON list":                    {text: `{"x-a":[` + repeat("0,", n) + "0]}"},
		"one long text":                {text: "x-a: " + repeat("a ", document.MaxSize/2-10)},

		"flow set":             {"{x-a: {" + repeat("!t aaaaaaaaa,", n) + "}}", "too many keys and values"},
		"aliases":              {"{x-a: &a a, x-b: {" + repeat("*a ,", n) + "}}", "too many keys and values"},
		"nested keys":          {"x-a:\n" + repeat(" "+repeat("? ", 9_000)+"\n", 33), "too many keys and values"},
		"a late mistake":       {"{x-a: {" + repeat("a,", n) + "]", "did not find expected"},
		"items with no commas": {"{x-a: [" + repeat(`""`, document.MaxSize/2-10) + "]}", "did not find expected"},
		"too long a list":      {"x-a: [" + repeat("a,", document.MaxSize/2-10) + "]", "too many keys, items"},
		"too deep":             {repeat("[", n), "exceeded max depth"},
		"too many names":       {"commands:\n" + numbered(n/2, " c%d:\n"), "at most 20000"},
		"too many merges":      {everyKey() + "commands:\n" + numbered(20_000, " c%d: {<<: [*all, *all]}\n"), "aliases expand too far"},
		"long tag prefix":      {inUTF16("%TAG ! " + repeat("a", 1<<20) + "\n---\nx-a: [" + repeat("!a a,", 1000) + "]"), "%TAG is not allowed"},
	}
}

// Each document is read in a process of its own, whose peak the kernel records.
func TestAnyDocumentReadsWithin256MiB(t *testing.T) {
	if path := os.Getenv("SETTINGS_TO_READ"); path != "" {
		start := time.Now()
		doc, err := fileconfig.Load(path)
		took := time.Since(start)
		document.Format(doc)
		status, _ := os.ReadFile("/proc/self/status")
		fmt.Printf("took %v, error %v\n%s", took.Round(time.Millisecond), err, status)
		return
	}
	for name, c := range costlyDocuments() {
		path := filepath.Join(t.TempDir(), "settings")
		require.NoError(t, os.WriteFile(path, []byte(c.text), 0o600))
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "SETTINGS_TO_READ="+path, "GOGC=100")
		out, err := child.Output()
		require.NoError(t, err, name)
		result, _, _ := strings.Cut(string(out), "\n")
		assert.Contains(t, result, cmp.Or(c.err, "error <nil>"), name)
		kiB, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(out))[1])
		require.NoError(t, err)
		assert.Less(t, kiB>>10, 256, name)
		t.Logf("%-30s %4d MiB, %.12s", name, kiB>>10, result)
	}
}
