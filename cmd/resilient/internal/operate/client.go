package operate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/fleet"
)

// adminClient talks to the admin handlers of a program's processes.
type adminClient struct {
	given []string
	wait  time.Duration
	fleet *fleet.Fleet // once connected
}

func (c *adminClient) addFlags(cmd *cobra.Command) {
	c.addAddressFlag(cmd)
	cmd.Flags().DurationVar(&c.wait, "wait", fleet.DefaultWait, "how long to wait for a process once the others have answered")
}

func (c *adminClient) addAddressFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&c.given, "addr", "a", nil,
		"`URL` of a process's admin handler; repeat it, or name a DNS record of several (or $RESILIENT_ADDR)")
	cli.CompleteFlag(cmd, "addr")
}

// addresses refuses an empty one: that is an unset shell variable, and so a process left out.
func (c *adminClient) addresses() (all []string, _ error) {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	}
	for _, text := range c.given {
		if len(split(text)) == 0 {
			return nil, errors.New("--addr is empty: give a value, or leave the flag out")
		}
		all = append(all, split(text)...)
	}
	if len(all) == 0 {
		all = split(os.Getenv("RESILIENT_ADDR"))
	}
	if len(all) == 0 {
		return nil, errors.New("no address: pass --addr or set RESILIENT_ADDR to the URL of the program's admin handler, such as http://localhost:8080/admin")
	}
	return all, nil
}

func adminToken() string { return strings.TrimSpace(os.Getenv("RESILIENT_TOKEN")) }

// ask runs use on the processes, which are followed until the ctx of the first ask ends.
func ask[T any](ctx context.Context, c *adminClient, use func(*fleet.Fleet) (T, error)) (answer T, _ error) {
	if c.fleet == nil {
		addresses, err := c.addresses()
		if err != nil {
			return answer, err
		}
		if c.wait <= 0 {
			return answer, errors.New("--wait is too short: use a time such as 5s")
		}
		if c.fleet, err = fleet.New(ctx, fleet.Config{Addresses: addresses, Token: adminToken(), Wait: c.wait}); err != nil {
			return answer, err
		}
	}
	answer, err := use(c.fleet)
	switch r, _ := errors.AsType[*adminapi.Refusal](err); {
	case r == nil:
	case r.Status == http.StatusUnauthorized:
		err = fmt.Errorf("%w (this tool sends $RESILIENT_TOKEN)", err)
	case r.Status == http.StatusNotFound, r.Status == http.StatusUnprocessableEntity:
		err = cli.Failure{Err: err}
	}
	return answer, err
}

// isOne reports whether the address stands for one process, so that none need be named.
func (c *adminClient) isOne() bool { return c.fleet == nil || c.fleet.IsOne() }

// status returns the commands that the filter keeps.
func (c *adminClient) status(ctx context.Context, filter string) (adminapi.Status, error) {
	status, err := ask(ctx, c, func(f *fleet.Fleet) (adminapi.Status, error) { return f.Status(ctx) })
	if err != nil {
		return status, err
	}
	words := adminapi.ParseFilter(filter)
	status.Commands = slices.DeleteFunc(status.Commands, func(c adminapi.Command) bool { return !words.Matches(c.Name, c.Group) })
	status.Matched, status.Started = len(status.Commands), time.Time{}
	if c.isOne() && len(status.Fleet.Processes) == 1 {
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
