package project

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/resilient/resilient/"

var layers = []string{"bulkhead", "cache", "chaos", "circuit", "collapser", "fallback", "hedge", "ratelimit", "retrypolicy", "timeout"}

// list returns the lines that "go list" prints at the top of the module.
func list(t *testing.T, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = "../.."
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// rank orders the public packages: each may import only those of lower rank.
// Internal packages have none; what they import counts against their importers.
func rank(pkg string) int {
	switch top, _, _ := strings.Cut(pkg, "/"); {
	case top == "internal" || strings.Contains(pkg, "/internal/"):
		return 0
	case slices.Contains(layers, top):
		return 1
	case top == "config" || top == "events":
		return 2
	case top == "command":
		return 3
	}
	return 4
}

func TestImportsRunOneWay(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...") {
		all := strings.Fields(line)
		pkg := strings.TrimPrefix(all[0], module)
		for _, dep := range all[1:] {
			if dep, ours := strings.CutPrefix(dep, module); ours && rank(pkg) > 0 {
				assert.False(t, rank(dep) > rank(pkg) || rank(pkg) == 1 && rank(dep) == 1, "%s imports %s", pkg, dep)
			}
		}
	}
}

func TestCommandLinksOnlyItsFourLibraries(t *testing.T) {
	modules := slices.Compact(slices.Sorted(slices.Values(list(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./command"))))
	assert.Equal(t, []string{
		"github.com/hashicorp/golang-lru/v2", strings.TrimSuffix(module, "/"), "github.com/sony/gobreaker/v2", "golang.org/x/sync", "golang.org/x/time",
	}, modules)
}

func TestModuleCanBeFetched(t *testing.T) {
	file, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	assert.NotContains(t, string(file), "replace")
}
