package document

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/resilient/resilient/config"
)

// Format writes doc as YAML that [Parse] reads back the same, with sorted names
// and dotted keys. Each name must pass [CheckName].
func Format(doc config.Document) []byte {
	var out bytes.Buffer
	if doc.Defaults.Len() > 0 {
		writeSection(&out, "", "defaults", doc.Defaults)
	}
	heading := "commands:\n"
	for _, name := range slices.Sorted(maps.Keys(doc.Commands)) {
		if values := doc.Commands[name]; values.Len() > 0 {
			out.WriteString(heading)
			heading = ""
			writeSection(&out, "  ", name, values)
		}
	}
	if out.Len() == 0 {
		return []byte("{}\n")
	}
	return out.Bytes()
}

// writeSection leaves only the name to the library, which would need far more
// memory for a whole document. Keys and values never need quotes.
func writeSection(out *bytes.Buffer, indent, name string, values config.Values) {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}
	// The library would leave << bare, as a merge, and break a line at a separator.
	if name == "<<" || strings.ContainsAny(name, "\u2028\u2029") {
		n.Style = yaml.DoubleQuotedStyle
	}
	quoted, _ := yaml.Marshal(n) // valid text always encodes
	fmt.Fprintf(out, "%s%s:\n", indent, bytes.TrimSuffix(quoted, []byte("\n")))
	text := maps.Collect(values.All())
	for _, key := range slices.Sorted(maps.Keys(text)) {
		fmt.Fprintf(out, "%s  %s: %s\n", indent, key, text[key])
	}
}
