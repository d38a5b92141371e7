//go:build !linux

package fileconfig

// writers knows of no writer: only Linux says when one has closed a file.
type writers struct{}

func watchWriters() *writers      { return nil }
func (*writers) busy(string) bool { return false }
func (*writers) close()           {}
