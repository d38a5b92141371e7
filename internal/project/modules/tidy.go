package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tidy is "go mod tidy" for each module, with the others taken from the tree
// and not from their pins. It leaves the pins as they are.
func (w *workspace) tidy() error {
	// One module's new requirement can change those of the modules that require it.
	for changed := true; changed; {
		changed = false
		levels, err := w.levels()
		if err != nil {
			return err
		}
		for _, m := range slices.Concat(levels...) {
			before := m.Require
			if err := w.tidyModule(m); err != nil {
				return err
			}
			changed = changed || !slices.Equal(before, m.Require)
		}
	}
	return w.updateWorkFile()
}

// tidyModule works on a copy of go.mod, so that a failure leaves no replacement behind.
func (w *workspace) tidyModule(m *module) error {
	scratch, err := os.MkdirTemp("", "modules")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	dir := filepath.Join(w.top, m.dir)
	sums, err := readIfExists(filepath.Join(dir, "go.sum"))
	if err != nil {
		return err
	}
	copied := filepath.Join(scratch, "go.mod")
	replaced, err := w.output(m.dir, "go", append([]string{"mod", "edit", "-print"}, w.replaceWithTree(m)...)...)
	if err != nil {
		return err
	}
	if err := errors.Join(writeLines(copied, replaced), writeLines(filepath.Join(scratch, "go.sum"), sums)); err != nil {
		return err
	}
	if err := w.run(m.dir, "go", "mod", "tidy", "-modfile="+copied); err != nil {
		return err
	}

	restore := []string{"mod", "edit", "-print"}
	for _, other := range w.modules {
		restore = append(restore, "-dropreplace="+other.Module.Path)
	}
	tidied, err := w.output(m.dir, "go", append(restore, copied)...)
	if err != nil {
		return err
	}
	newSums, err := readIfExists(filepath.Join(scratch, "go.sum"))
	if err != nil {
		return err
	}
	if err := errors.Join(writeLines(filepath.Join(dir, "go.mod"), tidied), writeLines(filepath.Join(dir, "go.sum"), w.withPinSums(newSums, sums))); err != nil {
		return err
	}
	return w.reload(m)
}

// withPinSums puts back the checksums of the pins, which go drops for a replaced module.
func (w *workspace) withPinSums(sums, old string) string {
	pathOf := func(line string) string {
		path, _, _ := strings.Cut(line, " ")
		return path
	}
	lines := slices.Collect(strings.Lines(sums))
	for line := range strings.Lines(old) {
		if w.find(pathOf(line)) != nil {
			lines = append(lines, line)
		}
	}
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(pathOf(a), pathOf(b)) })
	return strings.Join(lines, "")
}

// testOldest tests each module in a workspace of its own. The shared workspace
// builds with the newest version of a library that any module requires.
func (w *workspace) testOldest(dirs []string) error {
	scratch, err := os.MkdirTemp("", "modules")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	work := filepath.Join(scratch, "go.work")
	for _, dir := range dirs {
		at := slices.IndexFunc(w.modules, func(m *module) bool { return filepath.Clean(m.dir) == filepath.Clean(dir) })
		if at < 0 {
			return fmt.Errorf("go.work does not list %s", dir)
		}
		m := w.modules[at]
		if err := writeLines(work, "go "+m.Go); err != nil {
			return err
		}
		if err := w.run(".", "go", slices.Concat([]string{"work", "edit", "-use=" + filepath.Join(w.top, m.dir)}, w.replaceWithTree(m), []string{work})...); err != nil {
			return err
		}
		test := w.command(m.dir, "go", "test", "./...")
		test.Env, test.Stdout, test.Stderr = append(test.Env, "GOWORK="+work), os.Stdout, os.Stderr
		if err := test.Run(); err != nil {
			return fmt.Errorf("testing %s with the versions in its go.mod: %w", m.dir, err)
		}
	}
	return nil
}

func readIfExists(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// writeLines writes text with a final line break. Empty text makes no file.
func writeLines(path, text string) error {
	if text == "" {
		return os.RemoveAll(path)
	}
	return os.WriteFile(path, []byte(strings.TrimSuffix(text, "\n")+"\n"), 0o644)
}
