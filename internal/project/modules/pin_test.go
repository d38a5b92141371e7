package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The go command knows where a repository of this host begins without asking it.
const root = "github.com/resilient/pintest"

type repo struct {
	*workspace
	t *testing.T
}

// newRepo has three levels of modules: tool imports store, which imports the root.
func newRepo(t *testing.T) repo {
	for name, value := range map[string]string{
		"GOMODCACHE": t.TempDir(), "GOFLAGS": "-modcacherw", "GOPROXY": "off", "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_GLOBAL": os.DevNull,
		"GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@localhost", "GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "test@localhost",
	} {
		t.Setenv(name, value)
	}
	r := repo{&workspace{top: t.TempDir(), root: root}, t}
	r.must(".", "git", "init", "--initial-branch=main")
	r.write("go.work", "go 1.26.0\nuse (\n.\n./store\n./tool\n)")
	for _, dir := range []string{"", "/store", "/tool"} {
		r.write(dir+"/go.mod", "module "+root+dir+"\ngo 1.26.0")
	}
	r.write("core.go", "package core\nconst Answer = 1")
	r.write("store/store.go", `package store; import core "`+root+`"; const Answer = core.Answer`)
	r.write("tool/main.go", `package main; import ("fmt"; "`+root+`/store"); func main() { fmt.Print(store.Answer) }`)
	require.NoError(t, r.commit("Begin"))
	return r
}

func (r repo) must(dir, name string, args ...string) string {
	r.t.Helper()
	out, err := r.output(dir, name, args...)
	require.NoError(r.t, err)
	return out
}

func (r repo) write(name, text string) {
	path := filepath.Join(r.top, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, writeLines(path, text))
}

func (r repo) change(name, text string) {
	r.write(name, text)
	require.NoError(r.t, r.commit("Change "+name))
}

func (r repo) do(command string) error { return run(r.top, []string{command}) }

// inWorkspace runs the tool through go.work, with no way to fetch anything.
func (r repo) inWorkspace() string {
	cmd := r.command(".", "go", "run", "./tool")
	cmd.Env = append(cmd.Env, "GOWORK=auto", "GONOPROXY=none", "GOMODCACHE="+r.t.TempDir())
	out, err := cmd.CombinedOutput()
	require.NoError(r.t, err, "%s", out)
	return string(out)
}

func TestPinCarriesAChangeThroughEveryLevel(t *testing.T) {
	r := newRepo(t)
	require.NoError(t, r.do("pin"))
	require.NoError(t, r.do("check"))
	assert.Equal(t, "1", r.must("tool", "go", "run", "."))

	r.change("README.md", "Docs")
	r.change("store/store_test.go", "package store")
	head := r.must(".", "git", "rev-parse", "HEAD")
	require.NoError(t, r.do("pin"))
	assert.Equal(t, head, r.must(".", "git", "rev-parse", "HEAD"), "docs, tests and tidying move no pin")

	r.change("core.go", "package core\nconst Answer = 2")
	assert.Equal(t, "2", r.inWorkspace())
	require.ErrorContains(t, r.do("check"), "core.go has changed since")
	require.NoError(t, r.do("pin"))
	require.NoError(t, r.do("check"))
	assert.Equal(t, "2", r.must("tool", "go", "run", "."))

	r.must(".", "git", "reset", "--soft", head)
	require.NoError(t, r.commit("Squash"))
	assert.Equal(t, "2", r.inWorkspace())
	assert.ErrorContains(t, r.do("check"), "not a commit of this branch")
}

func TestPinRefusesWhatCouldBeRewritten(t *testing.T) {
	r := newRepo(t)
	r.must(".", "git", "switch", "--create", "topic")
	r.write("more.go", "package core")
	require.ErrorContains(t, r.do("pin"), "more.go")
	require.NoError(t, r.commit("More"))
	assert.ErrorContains(t, r.do("pin"), "not on main")
}

func TestModulesThatRequireEachOtherAreRefused(t *testing.T) {
	r := newRepo(t)
	r.change("core_test.go", `package core_test; import _ "`+root+`/store"`)
	assert.ErrorContains(t, r.do("tidy"), "require each other")
}
