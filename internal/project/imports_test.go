package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/resilient/resilient/"

var layers = []string{"bulkhead", "cache", "chaos", "circuit", "collapser", "fallback", "hedge", "ratelimit", "retrypolicy", "timeout"}

// goCommand runs go in dir with that value of GOWORK, and returns the lines it prints.
func goCommand(t *testing.T, dir, work string, args ...string) []string {
	var problems strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, &problems
	cmd.Env = append(cmd.Environ(), "GOWORK="+work)
	out, err := cmd.Output()
	require.NoError(t, err, problems.String())
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// list returns the lines that "go list" prints in the repository's workspace.
func list(t *testing.T, args ...string) []string {
	return goCommand(t, "../..", "auto", append([]string{"list"}, args...)...)
}

// rank orders the packages: each may import only those of its own rank or a lower
// one. An internal package has the rank of what it serves.
func rank(pkg string) int {
	switch top, _, _ := strings.Cut(pkg, "/"); {
	case strings.HasPrefix(pkg, "internal/testutil/") || strings.HasPrefix(pkg, "internal/project") || pkg == "internal/etcd/etcdtest":
		return 4
	case top == "" || top == "internal" || top == "route":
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
	root := strings.TrimSuffix(module, "/")
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...") {
		all := strings.Fields(line)
		pkg := strings.TrimPrefix(strings.TrimPrefix(all[0], root), "/")
		for _, dep := range all[1:] {
			if dep, ours := strings.CutPrefix(dep, module); ours {
				assert.False(t, rank(dep) > rank(pkg) || rank(pkg) == 1 && rank(dep) == 1, "%s imports %s", pkg, dep)
			}
		}
	}
}

func TestCommandLinksOnlyItsFourLibraries(t *testing.T) {
	modules := slices.Compact(slices.Sorted(slices.Values(list(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./command"))))
	assert.Equal(t, []string{
		"github.com/hashicorp/golang-lru/v2", strings.TrimSuffix(module, "/"), "github.com/sony/gobreaker/v2", "golang.org/x/sync",
	}, modules)
}
