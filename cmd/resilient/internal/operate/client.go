package operate

import (
	"context"
	"slices"
	"time"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// adminClient talks to the admin handlers of a program's processes.
type adminClient struct{ cli.Processes }

// status returns the commands that the filter keeps.
func (c *adminClient) status(ctx context.Context, filter string) (adminapi.Status, error) {
	status, err := cli.Ask(ctx, &c.Processes, func(f *fleet.Fleet) (adminapi.Status, error) { return f.Status(ctx) })
	if err != nil {
		return status, err
	}
	words := adminapi.ParseFilter(filter)
	status.Commands = slices.DeleteFunc(status.Commands, func(c adminapi.Command) bool { return !words.Matches(c.Name, c.Group) })
	status.Matched, status.Started = len(status.Commands), time.Time{}
	if c.IsOne() && len(status.Fleet.Processes) == 1 {
		status.Started, status.Fleet = status.Fleet.Processes[0].Started, nil
		for i := range status.Commands {
			status.Commands[i].Spread = nil
		}
	}
	return status, nil
}

// names returns those of the program's commands and groups.
func (c *adminClient) names(ctx context.Context) (names []string, _ error) {
	status, err := c.status(ctx, "")
	for _, command := range status.Commands {
		names = append(names, command.Name, command.Group)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
