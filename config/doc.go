// Package config holds a command's settings and reads them from text.
//
// [Settings] has a field for each key: retry.max_attempts is Retry.MaxAttempts.
// A value can come from several places, such as the code, a file or a change at
// run time. Each place is a [Level], and the strongest level that gives a key wins.
//
// Text is read as people type it: in any letter case, with spaces around it and
// with - for _ in keys. A switch is on, off, yes or no, and a rate may be 50%.
// Durations need a unit.
//
// The packages fileconfig, etcdconfig and resilientredis feed a [Document] to a registry.
package config
