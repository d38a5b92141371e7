// Package setting describes each key of a command's settings once, in table.go.
// Files, events, the admin API, the tool and the reference in the manual all
// follow from that table. Package config shows users the part that they need.
//
// To add a key, give the layer's Settings a field and the table a row. To add a
// layer, also name it in settings.go, and add its Feature to package config.
// Then run "go test ./internal/setting -update" to rewrite docs/settings.md.
package setting
