package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// pin makes each module require the others as they are at HEAD. A module's
// go.mod must be committed before another module can pin it, so this takes a
// commit for each level. Pins that are still current stay as they are.
func (w *workspace) pin() error {
	changes, err := w.output(".", "git", "status", "--porcelain")
	if err != nil {
		return err
	}
	if changes != "" {
		return fmt.Errorf("a pin names a commit, so commit or remove these changes first:\n%s", changes)
	}
	if w.run(".", "git", "merge-base", "--is-ancestor", "HEAD", "main") != nil {
		return errors.New("HEAD is not on main: pin after merging, since a rebase would remove the pinned commits")
	}
	if err := w.tidy(); err != nil {
		return err
	}
	if err := w.commit("Tidy the modules"); err != nil {
		return err
	}
	levels, err := w.levels()
	if err != nil {
		return err
	}
	// All modules pin the same version of a module. Two commits of one second
	// would otherwise be ordered by their hashes.
	versions := map[string]string{}
	for i, level := range levels[1:] {
		for _, m := range level {
			if err := w.pinModule(m, versions); err != nil {
				return err
			}
		}
		if err := w.updateWorkFile(); err != nil {
			return err
		}
		if err := w.commit(fmt.Sprintf("Pin the modules, step %d of %d\n\nA module can be pinned only once its own pins are committed.", i+1, len(levels)-1)); err != nil {
			return err
		}
	}
	if err := w.updateWorkSums(); err != nil {
		return err
	}
	if err := w.commit("Record the workspace's checksums"); err != nil {
		return err
	}
	return w.checkPins()
}

// updateWorkSums has go write the checksums that only the workspace needs.
// Without them, a fresh clone would have to reach the checksum database.
func (w *workspace) updateWorkSums() error {
	for _, args := range [][]string{{"mod", "graph"}, {"list", "-deps", "-test", "work"}} {
		load := w.command(".", "go", args...)
		load.Env, load.Stderr = append(load.Env, "GOWORK=auto"), os.Stderr
		if err := load.Run(); err != nil {
			return fmt.Errorf("loading the workspace: %w", err)
		}
	}
	sums, err := readIfExists(filepath.Join(w.top, "go.work.sum"))
	if err != nil || sums == "" {
		return err
	}
	return w.run(".", "git", "add", "--force", "go.work.sum")
}

// pinModule updates m's pins. It adds the versions that it chooses to versions.
func (w *workspace) pinModule(m *module, versions map[string]string) error {
	edit := []string{"mod", "edit", "-fmt"}
	for _, r := range w.pins(m) {
		if versions[r.Path] == "" {
			version, err := w.currentVersion(r)
			if err != nil {
				return err
			}
			versions[r.Path] = version
		}
		edit = append(edit, "-require="+r.Path+"@"+versions[r.Path])
	}
	if err := w.run(m.dir, "go", edit...); err != nil {
		return err
	}
	if err := w.run(m.dir, "go", "mod", "tidy"); err != nil {
		return err
	}
	return w.reload(m)
}

// currentVersion returns the pin's version if it is current, and else the version of HEAD.
func (w *workspace) currentVersion(pin requirement) (string, error) {
	if w.verify(pin) == nil {
		return pin.Version, nil
	}
	head, err := w.output(".", "git", "rev-parse", "HEAD")
	if err != nil {
		return "", err
	}
	return w.output(".", "go", "list", "-m", "-f", "{{.Version}}", pin.Path+"@"+head)
}

// commit commits all changes, if there are any.
func (w *workspace) commit(message string) error {
	changes, err := w.output(".", "git", "status", "--porcelain")
	if err != nil || changes == "" {
		return err
	}
	if err := w.run(".", "git", "add", "--all"); err != nil {
		return err
	}
	fmt.Println(strings.Split(message, "\n")[0])
	return w.run(".", "git", "commit", "--message", message)
}

// check builds each module as its users do: without go.work, from its pins.
func (w *workspace) check() error {
	if err := w.checkPins(); err != nil {
		return err
	}
	for _, m := range w.modules {
		if err := w.run(m.dir, "go", "mod", "tidy", "-diff"); err != nil {
			return err
		}
		if err := w.run(m.dir, "go", "vet", "./..."); err != nil {
			return err
		}
	}
	return nil
}

func (w *workspace) checkPins() error {
	var problems []error
	for _, m := range w.modules {
		for _, r := range w.pins(m) {
			if err := w.verify(r); err != nil {
				problems = append(problems, fmt.Errorf("%s pins %s, but %w", m.dir, r, err))
			}
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w\nrun \"make pin\" on main", errors.Join(problems...))
	}
	return nil
}

// verify returns an error unless the pin names a commit of this branch at which
// the module's code was what it is at HEAD.
func (w *workspace) verify(pin requirement) error {
	commit := pin.Version[strings.LastIndex(pin.Version, "-")+1:]
	if w.run(".", "git", "merge-base", "--is-ancestor", commit, "HEAD") != nil {
		return errors.New("that is not a commit of this branch")
	}
	dir := w.find(pin.Path).dir
	then, err := w.code(dir, commit)
	if err != nil {
		return err
	}
	now, err := w.code(dir, "HEAD")
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(now, then) {
		if !slices.Contains(then, file) || !slices.Contains(now, file) {
			return fmt.Errorf("%s has changed since", file.name)
		}
	}
	return nil
}

type gitFile struct{ name, hash string }

// notCode matches the files that cannot affect a program which imports a module.
var notCode = regexp.MustCompile(`_test\.go$|\.md$|(^|/)(testdata/|go\.sum$)|^(\.|docs/|internal/project/|go\.work|Makefile$)`)

// code returns the files of the module in dir at a commit, without those of
// the modules that were nested in it then.
func (w *workspace) code(dir, commit string) ([]gitFile, error) {
	out, err := w.output(".", "git", "ls-tree", "-r", "-z", commit, "--", dir)
	if err != nil {
		return nil, err
	}
	var files []gitFile
	var nested []string
	for entry := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
		hash, name, _ := strings.Cut(entry, "\t")
		if path.Base(name) == "go.mod" && path.Dir(name) != path.Clean(dir) {
			nested = append(nested, path.Dir(name)+"/")
		}
		files = append(files, gitFile{name, hash})
	}
	return slices.DeleteFunc(files, func(f gitFile) bool {
		return notCode.MatchString(f.name) || slices.ContainsFunc(nested, func(prefix string) bool { return strings.HasPrefix(f.name, prefix) })
	}), nil
}
