package operate

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
	"github.com/resilient/resilient/internal/setting"
)

// settingsTarget is where settings are read and changed: the processes of a
// program, or the document that they watch.
type settingsTarget struct {
	admin               adminClient
	fleet               cli.FleetFlags
	isGroup, everywhere bool
}

func (t *settingsTarget) addFlags(cmd *cobra.Command) {
	t.admin.Add(cmd)
	cmd.Flags().BoolVar(&t.isGroup, "group", false, "NAME is a group, even if a command has the same name")
	t.fleet.Add(cmd)
	cli.ExcludeFleet(cmd, "addr", "wait", "group")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return t.fleet.Validate(cmd) }
}

// request returns what the flags say about a change for name in one program.
func (t *settingsTarget) request(name string) adminapi.ChangeRequest {
	return adminapi.ChangeRequest{Scope: config.Scope{Name: name, IsGroup: t.isGroup}, Everywhere: t.everywhere}
}

// editDocument runs edit, unless it is nil, and returns the document as it then is.
func (t *settingsTarget) editDocument(ctx context.Context, edit func(config.Editor) error) (config.Document, error) {
	editor, closeEditor, err := t.fleet.Editor()
	if err != nil {
		return config.Document{}, err
	}
	defer closeEditor()
	if edit != nil {
		if err := edit(editor); err != nil {
			return config.Document{}, err
		}
	}
	return editor.Get(ctx)
}

// editSection is editDocument for the keys in name's section.
func (t *settingsTarget) editSection(ctx context.Context, name string, edit func(config.Editor) error) (adminapi.Settings, error) {
	doc, err := t.editDocument(ctx, edit)
	defaults, level := t.fleet.Levels()
	values := doc.Commands[name]
	if name == "*" {
		values, level = doc.Defaults, defaults
	}
	section := adminapi.Settings{Scope: config.Scope{Name: name}}
	for name, value := range values.All() {
		key, _ := setting.Lookup(name)
		section.Settings = append(section.Settings, adminapi.Setting{
			Key: name, Value: value, Level: level.String(), Overridden: true,
			Type: string(key.Type), Choices: key.Choices, Auto: key.Auto, Help: key.Help, Shared: key.Shared,
		})
	}
	return section, err
}

func (t *settingsTarget) get(ctx context.Context, name string) (adminapi.Settings, error) {
	if !t.fleet.Given() {
		return cli.Ask(ctx, &t.admin.Processes, func(f *fleet.Fleet) (adminapi.Settings, error) { return f.Settings(ctx, t.request(name).Scope) })
	}
	return t.editSection(ctx, name, nil)
}

func (t *settingsTarget) set(ctx context.Context, name string, values map[string]string) (adminapi.Settings, error) {
	if !t.fleet.Given() { // the program judges: it may know keys that this tool does not
		return cli.Ask(ctx, &t.admin.Processes, func(f *fleet.Fleet) (adminapi.Settings, error) {
			return f.Set(ctx, adminapi.SetRequest{ChangeRequest: t.request(name), Values: values})
		})
	}
	if _, err := config.ParseValues(values); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return t.editSection(ctx, name, func(e config.Editor) error { return e.Set(ctx, name, values) })
}

func (t *settingsTarget) unset(ctx context.Context, name string, keys []string) (adminapi.Settings, error) {
	if !t.fleet.Given() {
		return cli.Ask(ctx, &t.admin.Processes, func(f *fleet.Fleet) (adminapi.Settings, error) {
			return f.Unset(ctx, adminapi.UnsetRequest{ChangeRequest: t.request(name), Keys: keys})
		})
	}
	if _, err := setting.Without(config.Values{}, keys...); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return t.editSection(ctx, name, func(e config.Editor) error { return e.Unset(ctx, name, keys...) })
}

func (t *settingsTarget) names(ctx context.Context) ([]string, error) {
	if !t.fleet.Given() {
		return t.admin.names(ctx)
	}
	doc, err := t.editDocument(ctx, nil)
	return slices.Sorted(maps.Keys(doc.Commands)), err
}
