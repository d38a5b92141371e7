package operate

import (
	"context"
	"math"
	"slices"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// adminClient talks to the admin handlers of a program's processes.
type adminClient struct{ cli.Processes }

// status returns the commands that the filter keeps.
func (c *adminClient) status(ctx context.Context, filter string) (adminapi.Status, error) {
	q := adminapi.StatusQuery{Filter: adminapi.ParseFilter(filter), Limit: math.MaxInt, Catalog: true}
	return cli.Ask(ctx, &c.Processes, func(f *fleet.Fleet) (adminapi.Status, error) { return f.Status(ctx, q) })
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
