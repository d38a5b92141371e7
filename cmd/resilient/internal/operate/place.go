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

// settingsPlace is where settings are read and changed: one program, or with
// --etcd the document of a fleet. No variable stands for --etcd, so that a
// change to a whole fleet is always asked for.
type settingsPlace struct {
	admin               adminClient
	etcd, document      string
	credentials         cli.EtcdFlags
	isGroup, everywhere bool
}

func (p *settingsPlace) addFlags(cmd *cobra.Command) {
	p.admin.addFlags(cmd)
	cmd.Flags().StringVar(&p.etcd, "etcd", "", "use the fleet's document in the cluster at this `URL`: etcd://host:port,...")
	cmd.Flags().StringVar(&p.document, "etcd-document", etcdconfig.DefaultKey, "etcd `key` of that document")
	cmd.Flags().BoolVar(&p.isGroup, "group", false, "NAME is a group, even if a command has the same name")
	cmd.MarkFlagsMutuallyExclusive("group", "etcd")
	p.credentials.Add(cmd)
	cmd.MarkFlagsMutuallyExclusive("addr", "etcd")
	cli.CompleteFlag(cmd, "etcd")
	cli.CompleteFlag(cmd, "etcd-document")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if p.etcd == "" && cmd.Flags().Changed("etcd-document") {
			return errors.New("--etcd-document needs --etcd")
		}
		return nil
	}
}

// request returns what the flags say about a change for name in one program.
func (p *settingsPlace) request(name string) adminapi.ChangeRequest {
	return adminapi.ChangeRequest{Scope: config.Scope{Name: name, IsGroup: p.isGroup}, Everywhere: p.everywhere}
}

// inEtcd runs edit, unless it is nil, and returns the document as it then is.
func (p *settingsPlace) inEtcd(ctx context.Context, edit func(*etcdconfig.Editor) error) (config.Document, error) {
	c := p.credentials.Config(p.etcd)
	if !strings.Contains(c.URL, "://") {
		c.URL = "etcd://" + c.URL
	}
	editor, err := etcdconfig.NewEditor(etcdconfig.Config{
		URL: c.URL, Key: p.document, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password,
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

// sectionInEtcd is inEtcd for the keys in name's section.
func (p *settingsPlace) sectionInEtcd(ctx context.Context, name string, edit func(*etcdconfig.Editor) error) (adminapi.Settings, error) {
	doc, err := p.inEtcd(ctx, edit)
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

func (p *settingsPlace) get(ctx context.Context, name string) (adminapi.Settings, error) {
	if p.etcd == "" {
		return p.admin.settings(ctx, p.request(name).Scope)
	}
	return p.sectionInEtcd(ctx, name, nil)
}

func (p *settingsPlace) set(ctx context.Context, name string, values map[string]string) (adminapi.Settings, error) {
	if p.etcd == "" { // the program judges: it may know keys that this tool does not
		return changeAdmin(ctx, &p.admin, adminapi.PathSet, adminapi.SetRequest{ChangeRequest: p.request(name), Values: values})
	}
	if _, err := config.ParseValues(values); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return p.sectionInEtcd(ctx, name, func(e *etcdconfig.Editor) error { return e.Set(ctx, name, values) })
}

func (p *settingsPlace) unset(ctx context.Context, name string, keys []string) (adminapi.Settings, error) {
	if p.etcd == "" {
		return changeAdmin(ctx, &p.admin, adminapi.PathUnset, adminapi.UnsetRequest{ChangeRequest: p.request(name), Keys: keys})
	}
	if _, err := setting.Without(config.Values{}, keys...); err != nil {
		return adminapi.Settings{}, cli.Failure{Err: err}
	}
	return p.sectionInEtcd(ctx, name, func(e *etcdconfig.Editor) error { return e.Unset(ctx, name, keys...) })
}

func (p *settingsPlace) names(ctx context.Context) ([]string, error) {
	if p.etcd == "" {
		return p.admin.names(ctx)
	}
	doc, err := p.inEtcd(ctx, nil)
	return slices.Sorted(maps.Keys(doc.Commands)), err
}
