package check

import "strings"

// Fold makes the spellings of a key equal: any letter case, and - for _.
func Fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}
