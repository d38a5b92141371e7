// Package config holds a command's settings and reads them from text.
//
// [Settings] has a field for each key: retry.max_attempts is Retry.MaxAttempts.
// [Keys] lists them. [Values] is some keys with their values, as one [Level]
// gives them, and a [Stack] of levels resolves to the settings in force.
//
// Text is read as people type it: any letter case, spaces around, - for _ in
// keys, on/off/yes/no for switches and 50% for rates. Durations need a unit.
//
// The packages fileconfig and etcdconfig feed a [Document] to a registry.
package config
