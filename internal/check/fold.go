package check

import "strings"

// Fold returns the one form for all spellings of a key, which may differ in letter
// case and may have - in place of _.
func Fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}
