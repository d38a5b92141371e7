package config

import "fmt"

// Level is where a value comes from. A greater level wins. They fall into four kinds: the
// defaults (up to RedisDefaults), the code, the documents (up to Redis) and the overrides.
type Level uint8

// The levels, weakest first.
const (
	BuiltIn          Level = iota // [Default]
	RegistryDefaults              // command.WithDefaults
	FileDefaults                  // the defaults section of the settings file
	EtcdDefaults                  // the defaults section in etcd
	RedisDefaults                 // the defaults section in Redis
	Code                          // Spec.Settings
	File                          // the command's section of the settings file
	Etcd                          // the command's section in etcd
	Redis                         // the command's section in Redis
	OverrideAll                   // set at run time for "*"
	GroupOverride                 // set at run time for the group
	Override                      // set at run time for the command, or for a shared key through any member
)

func (l Level) String() string {
	if l > Override {
		return fmt.Sprintf("Level(%d)", uint8(l))
	}
	return [...]string{
		"built-in", "registry defaults", "file defaults", "etcd defaults", "redis defaults",
		"code", "file", "etcd", "redis", "override for *", "group override", "override",
	}[l]
}

// Explanation is one key's value in force, and the level that set it.
type Explanation struct {
	Key, Value string // the value is as text
	Level      Level  // where it comes from
	// Scope is the command, group or "*" for which an override was set. It is
	// empty for the other levels.
	Scope Scope
}
