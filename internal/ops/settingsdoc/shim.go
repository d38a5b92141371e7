// Package settingsdoc is a temporary shim for package fileconfig.
package settingsdoc

import "github.com/resilient/resilient/config/fileconfig"

const MaxSize = fileconfig.MaxSize

var Format = fileconfig.Format
