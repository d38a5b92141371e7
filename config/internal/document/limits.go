package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// These limits together keep the reading of any document within 256 MiB.
const (
	// MaxSize is the size of the largest document, in bytes.
	MaxSize = 4 << 20
	// maxMarks bounds the punctuation that gives a document its structure. 10,000
	// commands of five keys take from 60,000 to 220,000 marks.
	maxMarks = 300_000
	// maxItems bounds the keys and values, of which those commands have up to 220,000.
	maxItems = 300_000
	// maxSections is the commands that a registry can hold, and a group for each.
	maxSections = 20_000
	// Aliases can make a small document endless. maxSteps bounds the keys that
	// they expand to, and maxMerges the merges within one another.
	maxSteps  = 1_000_000
	maxMerges = 32
)

// checkCost refuses text that would take too much memory to parse. The YAML
// library holds a whole document, at several hundred bytes an item, and has no
// limit of its own. Every item needs a mark, so counting marks bounds the items.
func checkCost(text []byte) error {
	marks := 0
	for i := range text {
		if isMark(text, i) {
			marks++
		}
	}
	if marks > maxMarks {
		return fmt.Errorf(`too many keys, items and comments: it has %d of the marks , : [ { ? & - and #, and at most %d are read: put what commands share under "defaults"`, marks, maxMarks)
	}
	return nil
}

// isMark reports whether the byte at i can begin an item or a comment. It may
// also say so of a byte within quotes.
func isMark(text []byte, i int) bool {
	switch text[i] {
	case ',', ':', '[', '{', '?', '&':
		return true
	case '-': // not within a name or a ruled line
		return i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~'
	case '#':
		return i == 0 || text[i-1] != '#'
	}
	return false
}

// checkItems refuses a tree whose reading would take too much memory.
func checkItems(root *yaml.Node) error {
	if n := countItems(root); n > maxItems {
		return fmt.Errorf(`too many keys and values: it has %d, and at most %d are read: put what commands share under "defaults"`, n, maxItems)
	}
	return nil
}

func countItems(n *yaml.Node) int {
	if n == nil {
		return 0
	}
	count := 1
	for _, child := range n.Content {
		count += countItems(child)
	}
	return count
}
