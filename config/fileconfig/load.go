package fileconfig

import (
	"bytes"
	"io"
	"os"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/internal/document"
)

// MaxSize is the size of the largest document, in bytes.
const MaxSize = document.MaxSize

// Load reads the file once and applies it to nothing. Its error has a line for
// each problem, as "path:line: section: key: what is allowed".
func Load(path string) (config.Document, error) {
	var data bytes.Buffer
	if err := readInto(&data, path); err != nil {
		return config.Document{}, err
	}
	return document.Parse(path, data.Bytes())
}

// Parse is [Load] for a document in memory, such as an embedded one. name takes
// the place of the path in errors.
func Parse(name string, data []byte) (config.Document, error) { return document.Parse(name, data) }

// readInto reads no more of a file than it takes to see that it is too large.
func readInto(data *bytes.Buffer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = data.ReadFrom(io.LimitReader(f, document.MaxSize+1))
	return err
}

// Format writes doc as YAML that [Parse] reads back the same, with sorted names and
// dotted keys.
func Format(doc config.Document) []byte { return document.Format(doc) }
