package check

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName bounds the bytes in the name of a command or group.
const MaxName = 256

// Name returns an error if name is not valid for a command or group. The error
// names the field that held it.
func Name(field, name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return fmt.Errorf(`%s is empty: use a name such as "users.get"`, field)
	case name == "*":
		return fmt.Errorf(`%s is "*", which stands for every command: use another`, field)
	case len(name) > MaxName:
		return fmt.Errorf("%s has %d bytes: use at most %d", field, len(name), MaxName)
	case name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %q is not allowed: use printable UTF-8 with no spaces around it", field, name)
	}
	return nil
}
