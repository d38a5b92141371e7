package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// workspace is the repository, with the modules that its go.work lists.
type workspace struct {
	top     string // absolute
	root    string // the path of the module at the top
	modules []*module
}

type module struct {
	dir string // as go.work gives it, such as ./cmd/resilient
	modFile
}

// modFile is what "go mod edit -json" and "go work edit -json" print.
type modFile struct {
	Go      string
	Module  struct{ Path string }
	Use     []struct{ DiskPath string }
	Require []requirement
	Replace []struct{ Old requirement }
}

type requirement struct{ Path, Version string }

func (r requirement) String() string { return r.Path + "@" + r.Version }

func openWorkspace(top string) (*workspace, error) {
	top, err := filepath.Abs(top)
	if err != nil {
		return nil, err
	}
	w := &workspace{top: top}
	root, err := w.read("mod", "go.mod")
	if err != nil {
		return nil, err
	}
	w.root = root.Module.Path
	work, err := w.read("work", "go.work")
	if err != nil {
		return nil, err
	}
	for _, use := range work.Use {
		m := &module{dir: use.DiskPath}
		if err := w.reload(m); err != nil {
			return nil, err
		}
		w.modules = append(w.modules, m)
	}
	return w, nil
}

// read parses a go.mod or a go.work. The kind is "mod" or "work".
func (w *workspace) read(kind, path string) (file modFile, err error) {
	out, err := w.output(".", "go", kind, "edit", "-json", path)
	if err == nil {
		err = json.Unmarshal([]byte(out), &file)
	}
	return file, err
}

func (w *workspace) reload(m *module) (err error) {
	m.modFile, err = w.read("mod", filepath.Join(m.dir, "go.mod"))
	return err
}

// find returns the workspace's module with that path, or nil.
func (w *workspace) find(path string) *module {
	for _, m := range w.modules {
		if m.Module.Path == path {
			return m
		}
	}
	return nil
}

// pins returns what m requires of the workspace's other modules.
func (w *workspace) pins(m *module) []requirement {
	return slices.DeleteFunc(slices.Clone(m.Require), func(r requirement) bool { return w.find(r.Path) == nil })
}

// levels groups the modules so that each requires only those of earlier groups.
func (w *workspace) levels() ([][]*module, error) {
	var levels [][]*module
	for left := w.modules; len(left) > 0; {
		var ready, waiting []*module
		for _, m := range left {
			if slices.ContainsFunc(w.pins(m), func(r requirement) bool { return slices.Contains(left, w.find(r.Path)) }) {
				waiting = append(waiting, m)
			} else {
				ready = append(ready, m)
			}
		}
		if len(ready) == 0 {
			var dirs []string
			for _, m := range waiting {
				dirs = append(dirs, m.dir)
			}
			return nil, fmt.Errorf("some of these modules require each other, perhaps in tests: %s", strings.Join(dirs, " "))
		}
		levels, left = append(levels, ready), waiting
	}
	return levels, nil
}

// replaceWithTree returns the flags for "go mod edit" or "go work edit" that
// take each module other than m from the tree.
func (w *workspace) replaceWithTree(m *module) (flags []string) {
	for _, other := range w.modules {
		if other != m {
			flags = append(flags, "-replace="+other.Module.Path+"="+filepath.Join(w.top, other.dir))
		}
	}
	return flags
}

// updateWorkFile gives go.work a replacement for each pinned version. Without
// one, the go command would fetch that version's go.mod, even though it builds
// the code in the tree.
func (w *workspace) updateWorkFile() error {
	work, err := w.read("work", "go.work")
	if err != nil {
		return err
	}
	drop := []string{"work", "edit", "-fmt"}
	for _, r := range work.Replace {
		drop = append(drop, "-dropreplace="+r.Old.String())
	}
	if err := w.run(".", "go", append(drop, "go.work")...); err != nil {
		return err
	}
	var lines []string
	for _, m := range w.modules {
		for _, r := range w.pins(m) {
			lines = append(lines, fmt.Sprintf("\t%s %s => %s\n", r.Path, r.Version, w.find(r.Path).dir))
		}
	}
	slices.Sort(lines)
	path := filepath.Join(w.top, "go.work")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(text, "\nreplace (\n%s)\n", strings.Join(slices.Compact(lines), "")), 0o644)
}

// command returns a command that ignores go.work, and fetches this repository's
// modules from its own commits.
func (w *workspace) command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = filepath.Join(w.top, dir)
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GONOPROXY="+w.root, "GONOSUMDB="+w.root,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(w.top)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+w.root)
	return cmd
}

// output runs a command in dir, and returns what it printed.
func (w *workspace) output(dir, name string, args ...string) (string, error) {
	var problems strings.Builder
	cmd := w.command(dir, name, args...)
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s, in %s: %w\n%s%s", name, strings.Join(args, " "), dir, err, out, &problems)
	}
	return strings.TrimSpace(string(out)), nil
}

// run is output for a command whose output matters only if it fails.
func (w *workspace) run(dir, name string, args ...string) error {
	_, err := w.output(dir, name, args...)
	return err
}
