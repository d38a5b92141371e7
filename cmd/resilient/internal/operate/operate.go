// Package operate holds the commands that look at a running program or change
// its settings.
package operate

import "github.com/spf13/cobra"

// Commands returns this package's commands.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), getCommand(), setCommand(), unsetCommand(),
		switchCommand("enable", "on"), switchCommand("disable", "off"),
		resetCommand(), changesCommand(), undoCommand(),
		eventsCommand(), dashboardCommand(), configCommand(),
	}
}
