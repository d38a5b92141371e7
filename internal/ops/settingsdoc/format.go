package settingsdoc

import (
	"bytes"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/resilient/resilient/config"
)

// Format writes doc as YAML that [Parse] reads back the same, with sorted names
// and dotted keys. Each name must pass [CheckName].
func Format(doc config.Document) []byte {
	root, commands := &yaml.Node{Kind: yaml.MappingNode}, &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(doc.Commands)) {
		appendSection(commands, name, sectionNode(doc.Commands[name]))
	}
	appendSection(root, "defaults", sectionNode(doc.Defaults))
	appendSection(root, "commands", commands)

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(root) // mappings of valid text always encode
	_ = encoder.Close()
	return out.Bytes()
}

func sectionNode(values config.Values) *yaml.Node {
	n, text := &yaml.Node{Kind: yaml.MappingNode}, maps.Collect(values.All())
	for _, key := range slices.Sorted(maps.Keys(text)) {
		n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Value: text[key]})
	}
	return n
}

func appendSection(parent *yaml.Node, name string, section *yaml.Node) {
	if len(section.Content) == 0 {
		return
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}
	if name == "<<" { // the encoder would leave it bare, as a merge
		key.Style = yaml.DoubleQuotedStyle
	}
	parent.Content = append(parent.Content, key, section)
}
