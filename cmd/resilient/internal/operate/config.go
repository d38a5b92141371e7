package operate

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fileconfig"
	"github.com/resilient/resilient/internal/check"
)

func configCommand() *cobra.Command {
	client := new(adminClient)
	checkCmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a settings file, and print what it resolves to",
		Long: `Read a YAML or JSON settings file as a program would; - is standard input. Print
its settings, sorted and with anchors resolved, or its errors with exit status 1.`,
		Example: `  resilient config check settings.yaml
  resilient config check settings.yaml --addr localhost:8080/admin`,
		Args: cli.Operands(1, 1, "give one file"),
		RunE: cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
			doc, err := loadDocument(cmd.InOrStdin(), args[0])
			if err != nil {
				return cli.Failure{Err: err}
			}
			if client.Given() {
				if err := noteUnknownSections(cmd, client, doc); err != nil {
					return err
				}
			}
			return printDocument(cmd.OutOrStdout(), doc)
		}),
	}
	client.Add(checkCmd)
	checkCmd.Flag("addr").Usage = "also warn of sections for which the program at this `URL` has no command"

	cmd := &cobra.Command{
		Use:     "config",
		Short:   "Work with settings files",
		Example: "  resilient config check settings.yaml",
		Args:    cli.Operands(0, 0, "write resilient config check FILE"), // so that a typo in a script does not pass
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(checkCmd)
	return cmd
}

func loadDocument(stdin io.Reader, path string) (config.Document, error) {
	if path != "-" {
		return fileconfig.Load(path)
	}
	data, err := io.ReadAll(io.LimitReader(stdin, fileconfig.MaxSize+1))
	if err != nil {
		return config.Document{}, err
	}
	return fileconfig.Parse("standard input", data)
}

// noteUnknownSections only warns: the program may make a command later.
func noteUnknownSections(cmd *cobra.Command, client *adminClient, doc config.Document) error {
	const maxSuggestions = 20 // each is a walk over all names
	names, err := client.names(cmd.Context())
	if err != nil {
		return err
	}
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(doc.Commands)), func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return found
	})
	for i, name := range unknown {
		note := fmt.Sprintf("the program has no command or group %q yet", name)
		if i < maxSuggestions && len(names) > 0 {
			note += fmt.Sprintf(": did you mean %q?", check.Nearest(name, names))
		}
		cli.PrintNote(cmd, note)
	}
	return nil
}

func printDocument(w io.Writer, doc config.Document) error {
	_, err := io.WriteString(w, cli.EscapeLines(string(fileconfig.Format(doc))))
	return err
}
