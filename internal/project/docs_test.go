package project

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of the repository's files that end in suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir("../..", func(path string, _ os.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			var text []byte
			text, err = os.ReadFile(path)
			all[path] = string(text)
		}
		return err
	}))
	return all
}

// squeezed drops the blank lines and the spacing that gofmt may choose differently.
func squeezed(code string) string {
	var lines []string
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

// A snippet must stand in some Go file; a line "// ..." skips ahead in it.
func TestEachSnippetIsCompiledCode(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, squeezed(text))
	}
	for page, text := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			pieces := strings.Split(squeezed(block[1]), "\n// ...")
			assert.True(t, slices.ContainsFunc(sources, func(source string) bool {
				for _, piece := range pieces {
					at := strings.Index(source, strings.TrimSuffix(piece, "\n")+"\n")
					if at < 0 {
						return false
					}
					source = source[at+len(strings.TrimSuffix(piece, "\n")):]
				}
				return true
			}), "%s:\n%s", page, block[1])
		}
	}
}

func TestEachLinkLeadsToAFileAndEachPageIsListed(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		text = regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(text, "code")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, page)
			if link[2] != "" {
				assert.Contains(t, anchors(pages[target]), link[2], "%s links to %s", page, target)
			}
		}
		if name, ok := strings.CutPrefix(filepath.ToSlash(page), "../../docs/"); ok {
			assert.True(t, strings.Contains(pages[filepath.FromSlash("../../README.md")], "(docs/"+name+")"), "the README does not list %s", name)
		}
	}
}

// anchors returns what a link calls each of a page's headings.
func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}
