package settingsdoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const yamlPrefix = "yaml: "

// yamlComplaint splits an error of the YAML library into its line and its message.
var yamlComplaint = regexp.MustCompile(`(?s)^` + yamlPrefix + `(?:line (\d+): )?(.*)`)

// advice has the usual causes of the library's least telling messages.
var advice = map[string]string{
	"found incompatible YAML document":                      "remove the %YAML line",
	"did not find expected alphabetic or numeric character": "name an anchor with letters, digits, - and _ only",
	"found character that cannot start any token":           "indent with spaces, not tabs, remove any ``` lines, and quote text that begins with `, @ or %",
	"found a tab character that violates indentation":       "indent with spaces, not tabs",
	"mapping values are not allowed in this context":        "check the indentation, and begin a comment with #",
	"found unknown escape character":                        `write \\ for a backslash, and / with none before it`,
	"could not find expected ':'":                           `write "key: value", with a plain space after the colon`,
	"did not find expected key":                             "check the indentation",
}

// syntaxError words the complaint of the parser that got further into the text,
// since that is the format which its author meant.
func syntaxError(text []byte, readByYAML int, jsonErr, yamlErr error) error {
	stopped := max(readByYAML-lookahead, 0)
	if e, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && int(e.Offset) > readByYAML {
		return fmt.Errorf("line %d: %w", lineAt(text, int(e.Offset)-1), e)
	}
	parts := yamlComplaint.FindStringSubmatch(yamlErr.Error())
	if strings.Contains(parts[2], "tab character") || strings.Contains(parts[2], "control character") {
		stopped = max(readByYAML-1, 0) // these are noticed with no looking ahead
	}
	line, message := lineAt(text, stopped), fmt.Sprintf("%.300s", parts[2])
	// The library's own line is where the quote, bracket or block with the mistake
	// began. It counts from 0 in these messages, and from 1 in the others.
	began, _ := strconv.Atoi(parts[1])
	if strings.HasPrefix(message, "did not find expected") {
		began++
	}
	if began > 0 && began < line {
		message += fmt.Sprintf(" (in the part that begins on line %d)", began)
	}
	if cause, known := advice[parts[2]]; known {
		message += ": " + cause
	}
	return fmt.Errorf("line %d: %s", line, message)
}

// lookahead is how many bytes the YAML library reads beyond what it has parsed.
const lookahead = 4

// byteReader gives out a byte at a time, so that it knows where the YAML library
// gave up. The library's errors do not say.
type byteReader struct {
	text []byte
	read int
}

func (r *byteReader) Read(p []byte) (int, error) {
	if r.read == len(r.text) {
		return 0, io.EOF
	}
	n := copy(p, r.text[r.read:r.read+1])
	r.read += n
	return n, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
