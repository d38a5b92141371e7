package document

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// tagDirective defines a prefix of any length, which the YAML library would copy into every tag.
var tagDirective = regexp.MustCompile(`%TAG[ \t]+!`)

// usualMistakes are hard to see, and the YAML library's messages do not name them.
const usualMistakes = "look for wrong indentation, a tab, a non-breaking space, ``` lines, or a comment that does not begin with #"

// lineError is a problem on one line of the document.
type lineError struct {
	line    int
	problem string
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, e.problem) }

// decode returns the tree of the one document in data, or nil if it has only comments.
func decode(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than %d MiB", MaxSize>>20)
	}
	text := toUTF8(data)
	if len(bytes.Trim(text, " \t\r\n")) == 0 {
		// A failed write leaves this, so it cannot also mean "remove every setting".
		return nil, errors.New("it is empty: to give no settings, write {} or a comment")
	}
	text = trimIdleLines(text)
	if err := cmp.Or(checkUTF8(text), checkCost(text)); err != nil {
		return nil, err
	}
	// YAML parsers refuse or alter some valid JSON, so each format has its own.
	if json.Valid(text) {
		return decodeJSON(text)
	}
	if tagDirective.Match(text) {
		return nil, errors.New("%TAG is not allowed: remove that line, since settings need no tags")
	}
	return decodeYAML(text)
}

// toUTF8 returns the text that follows data's byte-order mark, if it has one.
func toUTF8(data []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && len(data)%2 == 0 && order.Uint16(data) == '\ufeff' {
			units := make([]uint16, len(data)/2-1)
			_, _ = binary.Decode(data[2:], order, units) // the sizes match
			return []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

// trimIdleLines removes the indentation of comments and blank lines. YAML allows
// tabs there, and editors leave them, but the library refuses them.
func trimIdleLines(text []byte) []byte {
	trimmed := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		if rest := bytes.TrimLeft(line, " \t"); len(rest) == 0 || bytes.ContainsAny(rest[:1], "#\r\n") {
			line = rest
		}
		trimmed = append(trimmed, line...)
	}
	return trimmed
}

// checkUTF8 refuses other encodings, in which a name would silently match no command.
func checkUTF8(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return lineError{number, "this is not UTF-8: save the file in that encoding"}
		}
	}
	return nil
}

// decodeYAML uses version 3 of the library. Version 4 can hold every token of a
// document at once, so that 4 MiB of text take over 1 GiB.
func decodeYAML(text []byte) (root *yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("it is neither JSON nor YAML: %.300w (%s)", err, usualMistakes)
		case isBlank(doc.Content[0]):
		case root != nil:
			return nil, lineError{doc.Line, "a second document begins here: keep one"}
		default:
			root = doc.Content[0]
		}
	}
}
