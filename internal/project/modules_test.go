package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A program that imports every public package of the root module has the largest graph.
func TestRootModuleBringsAtMost17Modules(t *testing.T) {
	top, err := filepath.Abs("../..")
	require.NoError(t, err)
	program := "package main\n"
	for _, pkg := range list(t, "./...") {
		if !strings.Contains(pkg, "/internal/") && !strings.HasSuffix(pkg, "test") {
			program += fmt.Sprintf("import _ %q\n", pkg)
		}
	}
	sums, err := os.ReadFile("../../go.sum")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600))
	goCommand(t, dir, "off", "mod", "init", "user")
	goCommand(t, dir, "off", "mod", "edit", "-replace="+strings.TrimSuffix(module, "/")+"="+top)
	goCommand(t, dir, "off", "mod", "tidy")

	graph := goCommand(t, dir, "off", "list", "-m", "-f", "{{if not .Main}}{{.Path}}{{end}}", "all")
	t.Log(len(graph), graph)
	assert.LessOrEqual(t, len(graph), 17, "%q", graph)
	for _, path := range graph {
		assert.NotRegexp(t, "grpc|etcd|sqlite|prometheus|opentelemetry|cobra|pgx|redis", path)
	}
}

func TestEachModuleIsInTheWorkspaceAndCanBeFetched(t *testing.T) {
	listed := list(t, "-m")
	for file, text := range files(t, "go.mod") {
		path := strings.TrimSuffix(module+strings.TrimPrefix(filepath.ToSlash(file), "../../"), "/go.mod")
		if strings.HasPrefix(path, module+"tools") {
			continue // the linter's and etcd's dependencies stay out of the workspace
		}
		assert.True(t, slices.Contains(listed, path), "go.work does not list %s", path)
		assert.NotRegexp(t, `(?m)^replace\b`, text, "go get ignores a replacement, and go install refuses it: %s", path)
	}
}
