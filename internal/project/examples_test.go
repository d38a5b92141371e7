package project

import (
	"go/doc"
	"go/parser"
	"go/token"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// go/doc can make a program of an example only if it needs nothing from another file.
func TestEachExampleStandsAlone(t *testing.T) {
	for path, text := range files(t, "_test.go") {
		if !strings.Contains(text, "\nfunc Example") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ParseComments)
		require.NoError(t, err)
		for _, example := range doc.Examples(file) {
			assert.True(t, example.Play != nil || file.Name.Name == "main", "%s: Example%s", path, example.Name)
		}
	}
}
