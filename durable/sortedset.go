package durable

import (
	"iter"
	"slices"
	"sort"
)

const maxChunk = 512

// sortedSet holds strings in order, in chunks that are never empty, so that a
// change moves few of them.
type sortedSet struct{ chunks [][]string }

// find returns where s is or would be. Past the last string, that is in the last chunk.
func (set *sortedSet) find(s string) (chunk, i int, found bool) {
	if len(set.chunks) == 0 {
		return 0, 0, false
	}
	chunk = sort.Search(len(set.chunks)-1, func(c int) bool { return set.chunks[c][len(set.chunks[c])-1] >= s })
	i, found = slices.BinarySearch(set.chunks[chunk], s)
	return chunk, i, found
}

func (set *sortedSet) add(s string) {
	c, i, found := set.find(s)
	if found {
		return
	}
	if len(set.chunks) == 0 {
		set.chunks = append(set.chunks, nil)
	}
	chunk := slices.Insert(set.chunks[c], i, s)
	set.chunks[c] = chunk
	if len(chunk) > maxChunk {
		set.chunks = slices.Replace(set.chunks, c, c+1, slices.Clone(chunk[:maxChunk/2]), slices.Clone(chunk[maxChunk/2:]))
	}
}

func (set *sortedSet) remove(s string) {
	c, i, found := set.find(s)
	if !found {
		return
	}
	set.chunks[c] = slices.Delete(set.chunks[c], i, i+1)
	if len(set.chunks[c]) == 0 {
		set.chunks = slices.Delete(set.chunks, c, c+1)
	}
}

// between yields the strings in [from, to).
func (set *sortedSet) between(from, to string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for c, i, _ := set.find(from); c < len(set.chunks); c, i = c+1, 0 {
			for _, s := range set.chunks[c][i:] {
				if s >= to || !yield(s) {
					return
				}
			}
		}
	}
}
