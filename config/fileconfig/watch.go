package fileconfig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/internal/document"
)

// The file is read by its path every interval, which follows renames, symlink
// swaps and network file systems alike. The start of a YAML file is often valid
// YAML, so a version counts only once further reads have found it untouched.
const (
	interval      = 250 * time.Millisecond
	confirmations = 2
)

// Watch applies the file at path to target, usually a *command.Registry, and
// returns. Until ctx ends it applies each later change within a second; the
// settings then stay as they are. If the first load fails, nothing is applied or
// watched. A later failure goes to target's Reject, once.
//
// A target has room for one file: a second replaces all that the first said.
func Watch(ctx context.Context, target config.Target, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return err
	}
	w := &watcher{target: target, path: path, writers: watchWriters()}
	w.look()
	if err := w.apply(); err != nil {
		w.writers.close()
		return err
	}
	w.stillFor = confirmations
	go w.follow(ctx)
	return nil
}

type watcher struct {
	target  config.Target
	path    string
	writers *writers
	buffer  bytes.Buffer

	seen     version
	stillFor int     // how many reads in a row have found seen again
	judged   version // the last one that was applied or rejected
	good     string  // the content in force
}

// version is what one read of the file found.
type version struct {
	content  string
	problem  string // the text of err
	err      error
	modified time.Time
}

func (v version) sameAs(other version) bool {
	return v.content == other.content && v.problem == other.problem
}

func (w *watcher) follow(ctx context.Context) {
	defer w.writers.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval): // a ticker could fire twice in a row after a pause
		}
		w.look()
		if w.stillFor != confirmations || w.seen.sameAs(w.judged) || ctx.Err() != nil {
			continue
		}
		if err := w.apply(); err != nil {
			w.target.Reject(err)
		}
	}
}

// look reads the file, and allocates no copy of one that has not changed.
func (w *watcher) look() {
	now := version{content: w.seen.content}
	now.modified, now.err = w.read()
	if now.err != nil {
		now.content, now.problem = "", now.err.Error()
	} else if w.differs() {
		now.content = w.buffer.String()
	}
	w.stillFor++
	if !now.sameAs(w.seen) || !now.modified.Equal(w.seen.modified) {
		w.stillFor = 0
	}
	w.seen = now
}

func (w *watcher) read() (modified time.Time, _ error) {
	info, err := os.Stat(w.path)
	switch {
	case err != nil:
		return modified, err
	case !info.Mode().IsRegular(): // to open a pipe could block for ever
		return modified, fmt.Errorf("%s: not a regular file", w.path)
	}
	w.buffer.Reset()
	err = readInto(&w.buffer, w.path)
	// Asked after the read, so that it knows of each write that the read saw. A new
	// modification time can pass for a write, but leaves the content as it was.
	if w.writers.busy(w.path) && (w.seen.err != nil || w.differs()) {
		err = fmt.Errorf("%s: a program has written to it and not closed it: it is read once that program does", w.path)
	}
	return info.ModTime(), err
}

// differs reports whether the buffer holds other content than was last seen.
func (w *watcher) differs() bool {
	return string(w.buffer.Bytes()) != w.seen.content //nolint:staticcheck // String would copy
}

func (w *watcher) apply() error {
	w.judged = w.seen
	if w.seen.err != nil {
		return w.seen.err
	}
	doc, err := document.Parse(w.path, []byte(w.seen.content))
	if err != nil {
		return err
	}
	if line, cut := cutShort(w.good, w.seen.content); cut {
		return fmt.Errorf("%s:%d: the file breaks off in the middle of this line: if it is complete, end it with a line break", w.path, line)
	}
	if err := w.target.Apply(config.FromFile, doc); err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	w.good = w.seen.content
	return nil
}

// cutShort reports whether next is the start of previous, up to the middle of a
// line, as a copy leaves it when it is killed or the disk is full.
func cutShort(previous, next string) (line int, cut bool) {
	lost, isStart := strings.CutPrefix(previous, next)
	restOfLine, _, hadBreak := strings.Cut(lost, "\n")
	cut = isStart && hadBreak && !strings.HasSuffix(next, "\n") && strings.TrimSpace(restOfLine) != ""
	return strings.Count(next, "\n") + 1, cut
}
