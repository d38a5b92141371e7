// Package config holds a command's settings and reads them from text.
//
// [Settings] has a field for each key: retry.max_attempts is Retry.MaxAttempts.
// [Keys] describes them all. A value comes from the defaults, the code, a document
// or an override, and the last of those that gives the key wins. A [Level] names
// the exact place.
//
// Text is read as people type it: in any letter case, with spaces around it and
// with - for _ in keys. A switch is on, off, yes or no, and a rate may be 50%.
// Durations need a unit.
//
// The packages fileconfig, etcdconfig and resilientredis feed a [Document] to a registry.
package config
