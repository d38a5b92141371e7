// Package fileconfig keeps a registry's settings in step with a YAML or JSON file.
//
//	defaults:
//	  timeout: {limit: 2s}
//	commands:
//	  users.get:
//	    retry: {enabled: true, max_attempts: 4}
//	    circuit.failure_rate: 30%
//
// [Watch] loads the file and follows its changes. A file that is broken, gone,
// empty or still being written changes nothing: the last good settings stay, and
// the registry raises SettingsRejected with the file, line and key. To remove
// every setting, leave {} or a comment in the file.
package fileconfig
