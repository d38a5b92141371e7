package operate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/etcdconfig"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

// settingsTarget is where settings are read and changed: one program, or with
// --etcd the document of a fleet. No variable stands for --etcd, so that a
// change to a whole fleet is always asked for.
type settingsTarget struct {
	admin               adminClient
	etcd, document      string
	credentials         cli.EtcdFlags
	isGroup, everywhere bool
}

func (t *settingsTarget) addFlags(cmd *cobra.Command) {
	t.admin.addFlags(cmd)
	cmd.Flags().StringVar(&t.etcd, "etcd", "", "use the fleet's document in the cluster at this `URL`: etcd://host:port,...")
	cmd.Flags().StringVar(&t.document, "etcd-document", etcdconfig.DefaultKey, "etcd `key` of that document")
	cmd.Flags().BoolVar(&t.isGroup, "group", false, "NAME is a group, even if a command has the same name")
	cmd.MarkFlagsMutuallyExclusive("group", "etcd")
	t.credentials.Add(cmd)
	cmd.MarkFlagsMutuallyExclusive("addr", "etcd")
	cli.CompleteFlag(cmd, "etcd")
	cli.CompleteFlag(cmd, "etcd-document")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if t.etcd == "" && cmd.Flags().Changed("etcd-document") {
			return errors.New("--etcd-document needs --etcd")
		}
		return nil
	}
}

// request returns what the flags say about a change for name in one program.
func (t *settingsTarget) request(name string) adminapi.ChangeRequest {
	return adminapi.ChangeRequest{Scope: config.Scope{Name: name, IsGroup: t.isGroup}, Everywhere: t.everywhere}
}

// editDocument runs edit, unless it is nil, and returns the document as it then is.
func (t *settingsTarget) editDocument(ctx context.Context, edit func(*etcdconfig.Editor) error) (config.Document, error) {
	c := t.credentials.Config(t.etcd)
	if !strings.Contains(c.URL, "://") {
		c.URL = "etcd://" + c.URL
	}
	editor, err := etcdconfig.NewEditor(etcdconfig.Config{
		URL: c.URL, Key: t.document, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password,
	})
	if err != nil {
		return config.Document{}, err
	}
	defer editor.Close()
	if edit != nil {
		if err := edit(editor); err != nil {
			return config.Document{}, err
		}
	}
	return editor.Get(ctx)
}

// editSection is editDocument for the keys in name's section.
func (t *settingsTarget) editSection(ctx context.Context, name string, edit func(*etcdconfig.Editor) error) (adminapi.Settings, error) {
	doc, err := t.editDocument(ctx, edit)
	values, level := doc.Commands[name], config.Etcd
	if name == "*" {
		values, level = doc.Defaults, config.EtcdDefaults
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
	if t.etcd == "" {
		return t.admin.settings(ctx, t.request(name).Scope)
	}
	return t.editSection(ctx, name, nil)
}

func (t *settingsTarget) set(ctx context.Context, name string, values map[string]string) (adminapi.Settings, error) {
	if t.etcd == "" { // the program judges: it may know keys that this tool does not
		return postChange(ctx, &t.admin, adminapi.PathSet, adminapi.SetRequest{ChangeRequest: t.request(name), Values: values})
	}
	if _, err := config.ParseValues(values); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return t.editSection(ctx, name, func(e *etcdconfig.Editor) error { return e.Set(ctx, name, values) })
}

func (t *settingsTarget) unset(ctx context.Context, name string, keys []string) (adminapi.Settings, error) {
	if t.etcd == "" {
		return postChange(ctx, &t.admin, adminapi.PathUnset, adminapi.UnsetRequest{ChangeRequest: t.request(name), Keys: keys})
	}
	if _, err := setting.Without(config.Values{}, keys...); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return t.editSection(ctx, name, func(e *etcdconfig.Editor) error { return e.Unset(ctx, name, keys...) })
}

func (t *settingsTarget) names(ctx context.Context) ([]string, error) {
	if t.etcd == "" {
		return t.admin.names(ctx)
	}
	doc, err := t.editDocument(ctx, nil)
	return slices.Sorted(maps.Keys(doc.Commands)), err
}
