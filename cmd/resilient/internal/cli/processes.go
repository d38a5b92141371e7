package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// Processes are the flags that name the admin handlers of a program's processes.
type Processes struct {
	// Editor and Store, if they are set before the first [Ask], have changes stored.
	// There need then be no address.
	Editor config.Editor
	Store  string

	given []string
	wait  time.Duration
	fleet *fleet.Fleet // once connected
}

// Add gives cmd the flags --addr and --wait.
func (p *Processes) Add(cmd *cobra.Command) {
	p.AddAddress(cmd)
	cmd.Flags().DurationVar(&p.wait, "wait", fleet.DefaultWait, "how long to wait for a process once the others have answered")
}

// AddAddress gives cmd only --addr.
func (p *Processes) AddAddress(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&p.given, "addr", "a", nil,
		"`URL` of a process's admin handler; repeat it, or name a DNS record of several (or $RESILIENT_ADDR)")
	CompleteFlag(cmd, "addr")
}

// Given reports whether --addr is on the command line.
func (p *Processes) Given() bool { return len(p.given) > 0 }

// HasAddress reports whether --addr or the environment gives one.
func (p *Processes) HasAddress() bool {
	return p.Given() || strings.TrimSpace(os.Getenv("RESILIENT_ADDR")) != ""
}

// Addresses refuses an empty one: that is an unset shell variable, and so a process left out.
func (p *Processes) Addresses() (all []string, _ error) {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	}
	for _, text := range p.given {
		if len(split(text)) == 0 {
			return nil, errors.New("--addr is empty: give a value, or leave the flag out")
		}
		all = append(all, split(text)...)
	}
	if len(all) == 0 {
		all = split(os.Getenv("RESILIENT_ADDR"))
	}
	if len(all) == 0 && p.Editor == nil {
		return nil, errors.New("no address: pass --addr or set RESILIENT_ADDR to the URL of the program's admin handler, such as http://localhost:8080/admin")
	}
	return all, nil
}

// Token returns that of the admin handlers.
func Token() string { return strings.TrimSpace(os.Getenv("RESILIENT_TOKEN")) }

// userName names whoever runs the tool, for the list of changes.
func userName() string {
	host, _ := os.Hostname() // the name is only a hint
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}

// Ask runs use on the processes, which are followed until the ctx of the first Ask ends.
func Ask[T any](ctx context.Context, p *Processes, use func(*fleet.Fleet) (T, error)) (answer T, _ error) {
	if p.fleet == nil {
		addresses, err := p.Addresses()
		if err != nil {
			return answer, err
		}
		if p.wait <= 0 {
			return answer, errors.New("--wait is too short: use a time such as 5s")
		}
		if p.fleet, err = fleet.New(ctx, fleet.Config{
			Addresses: addresses, Token: Token(), Wait: p.wait, Editor: p.Editor, Store: p.Store, By: userName(), Via: "the tool",
		}); err != nil {
			return answer, err
		}
	}
	answer, err := use(p.fleet)
	switch r, _ := errors.AsType[*adminapi.Refusal](err); {
	case r == nil:
	case r.Status == http.StatusUnauthorized:
		err = fmt.Errorf("%w (this tool sends $RESILIENT_TOKEN)", err)
	case r.Status == http.StatusNotFound, r.Status == http.StatusConflict, r.Status == http.StatusUnprocessableEntity:
		err = Failure{Err: err}
	}
	return answer, err
}

// IsOne reports whether the address stands for one process, so that none need be named.
func (p *Processes) IsOne() bool { return p.fleet == nil || p.fleet.IsOne() }
