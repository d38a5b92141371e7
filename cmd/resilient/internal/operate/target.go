package operate

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// target is where settings are read and changed: the processes of a program, the
// document that they watch, or both.
type target struct {
	adminClient
	store                       cli.FleetFlags
	isGroup, everywhere, create bool
}

// targetCommand gives cmd the flags of a target, and runs it with that open.
func targetCommand(cmd *cobra.Command, run func(*cobra.Command, *target, []string) error) *cobra.Command {
	return new(target).complete(cmd, run)
}

func (t *target) complete(cmd *cobra.Command, run func(*cobra.Command, *target, []string) error) *cobra.Command {
	t.Add(cmd)
	t.store.Add(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return t.store.Validate(cmd) }
	cmd.RunE = cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
		return t.open(func() error { return run(cmd, t, args) })
	})
	return cmd
}

// open runs use with the document's editor, if the flags name one.
func (t *target) open(use func() error) error {
	if !t.store.Given() {
		return use()
	}
	editor, closeEditor, err := t.store.Editor()
	if err != nil {
		return err
	}
	defer closeEditor()
	_, level := t.store.Levels()
	t.Editor, t.Store = editor, level.String()
	return use()
}

// sameFlags words what a later command needs to reach the same target. It repeats no URL, which may hold a password.
func (t *target) sameFlags() string {
	switch {
	case t.store.Given() && t.Given():
		return ", with the same --addr and --" + t.Store
	case t.store.Given():
		return ", with the same --" + t.Store
	case t.Given():
		return ", with the same --addr"
	}
	return ""
}

func (t *target) scope(name string) config.Scope { return config.Scope{Name: name, IsGroup: t.isGroup} }

// inForce returns the settings that the processes have.
func (t *target) inForce(ctx context.Context, name string) (adminapi.Settings, error) {
	return cli.Ask(ctx, &t.Processes, func(f *fleet.Fleet) (adminapi.Settings, error) { return f.Settings(ctx, t.scope(name)) })
}

// section returns what the document says of name.
func (t *target) section(ctx context.Context, name string) (adminapi.Settings, error) {
	doc, err := t.Editor.Get(ctx)
	defaults, level := t.store.Levels()
	values := doc.Commands[name]
	if name == adminapi.EveryCommand {
		values, level = doc.Defaults, defaults
	}
	section := adminapi.Settings{Scope: config.Scope{Name: name}}
	for name, value := range values.All() {
		key, _ := config.LookupKey(name)
		section.Settings = append(section.Settings, adminapi.Setting{
			Key: name, Value: value, Level: level.String(), Overridden: true,
			Type: string(key.Type), Choices: key.Choices, Auto: key.Auto, Help: key.Help, Shared: key.Shared,
		})
	}
	return section, err
}

// change makes a change, and returns it with the settings that it has left. If no
// process tells those, they are the document's.
func (t *target) change(ctx context.Context, action adminapi.Action, in adminapi.Intent) (adminapi.Changed, error) {
	if err := t.checkWatched(ctx, action); err != nil {
		return adminapi.Changed{}, err
	}
	in.Everywhere = t.everywhere
	c, err := cli.Ask(ctx, &t.Processes, func(f *fleet.Fleet) (adminapi.Change, error) {
		return f.Change(ctx, action, adminapi.ChangeRequest{Intent: in})
	})
	if err != nil {
		return adminapi.Changed{}, err
	}
	// The change stands, and its report says whom it missed, even if these fail.
	after, err := t.inForce(ctx, in.Name)
	if err != nil && t.store.Given() {
		after, _ = t.section(ctx, in.Name)
	}
	return adminapi.Changed{Settings: after, Change: c}, nil
}

// checkWatched refuses a document that does not seem to be watched, unless a process
// can confirm the change. A forgotten prefix or key looks just like that.
func (t *target) checkWatched(ctx context.Context, action adminapi.Action) error {
	if !t.store.Given() || t.create || t.HasAddress() || action != adminapi.Set {
		return nil
	}
	watched, err := cli.Ask(ctx, &t.Processes, func(f *fleet.Fleet) (bool, error) { return f.SeemsWatched(ctx) })
	if err != nil || watched {
		return err
	}
	return cli.Failure{Err: errors.New("no process is known to watch that document: check --redis-prefix or --etcd-document, " +
		"and add --addr to have the change confirmed, or --create to store it anyway")}
}

func (t *target) names(ctx context.Context) (names []string, _ error) {
	if !t.store.Given() {
		return t.adminClient.names(ctx)
	}
	err := t.open(func() error {
		doc, err := t.Editor.Get(ctx)
		names = slices.Sorted(maps.Keys(doc.Commands))
		return err
	})
	return names, err
}
