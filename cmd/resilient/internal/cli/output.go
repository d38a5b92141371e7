package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Escape keeps text on one line and from steering a terminal. It writes what
// is not printable as JSON would, so JSON keeps its meaning.
func Escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Flatten is Escape for prose, such as a job's error: what is not printable
// becomes a space.
func Flatten(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// EscapeLines is Escape for text whose line breaks are meant.
func EscapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// escapedError is an error that may quote a server or a file.
type escapedError struct{ error }

func (e escapedError) Error() string { return EscapeLines(e.error.Error()) }
func (e escapedError) Unwrap() error { return e.error }

// EscapeErrors makes a command's errors safe to print.
func EscapeErrors(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return escapedError{err}
		}
		return nil
	}
}

// PrintJSONLine writes v as one line of JSON that cannot steer a terminal.
func PrintJSONLine[T any](w io.Writer, v T) error {
	line, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintln(w, Escape(string(line)))
	}
	return err
}

// PrintRows writes a table, with no spaces at the ends of its lines.
func PrintRows(w io.Writer, rows [][]string) error {
	var text, out strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, Escape(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(&out, strings.TrimRight(line, " \n"))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// PrintNote tells the user something beside a command's output.
func PrintNote(cmd *cobra.Command, text string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "resilient:", Escape(text))
}

// TerminalSize returns zeros unless w is a terminal that can be redrawn.
func TerminalSize(w io.Writer) (width, height int) {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		width, height, _ = term.GetSize(int(f.Fd()))
	}
	return max(width, 0), max(height, 0)
}
