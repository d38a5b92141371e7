package operate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin"
)

type dashboardFlags struct {
	client       adminClient
	store        cli.FleetFlags
	listen       string
	showPayloads bool
}

func dashboardCommand() *cobra.Command {
	var f dashboardFlags
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve one dashboard for all processes of a program",
		Long: `Serve the dashboard over all the processes that --addr names, until interrupted.
Anybody who can reach it can read it. Changes need the token in $RESILIENT_TOKEN,
which is also sent to the processes; without one the dashboard is read-only.

A change is an override in each process that runs just then. With --etcd or --redis
it is stored there instead, and also reaches processes that start later.`,
		Example: `  resilient dashboard --addr 10.0.0.5:8080/admin --addr 10.0.0.6:8080/admin
  resilient dashboard --addr shop-headless:8080/admin --redis redis://redis`,
		Args:    cli.Operands(0, 0, "it takes no argument: give each process with --addr"),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return f.store.Validate(cmd) },
		RunE:    cli.EscapeErrors(f.run),
	}
	f.client.AddAddress(cmd)
	f.store.Add(cmd)
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8480", "`address` to listen on")
	cmd.Flags().BoolVar(&f.showPayloads, "show-payloads", false, "show the inputs and results of jobs, if the processes do")
	return cmd
}

func (f *dashboardFlags) run(cmd *cobra.Command, _ []string) error {
	addresses, err := f.client.Addresses()
	if err != nil {
		return err
	}
	fleet, changes := admin.Fleet{Addresses: addresses, Token: cli.Token()}, "overrides in the processes that run just then"
	if f.store.Given() {
		editor, closeEditor, err := f.store.Editor()
		if err != nil {
			return err
		}
		defer closeEditor()
		_, level := f.store.Levels()
		fleet.Editor, fleet.Store, changes = editor, level.String(), "stored in "+level.String()
	}
	if fleet.Token == "" {
		changes = "not allowed, since RESILIENT_TOKEN is not set"
	}
	handler, err := admin.NewFleet(cmd.Context(), fleet, admin.Options{
		Token: fleet.Token, ShowPayloads: f.showPayloads, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w: give a free host:port with --listen", err)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		cli.PrintNote(cmd, "the whole network can read the dashboard, and the token crosses it in the clear: put a proxy with TLS in front")
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Dashboard: http://%s/\nChanges:   %s\n", listener.Addr(), changes)
	return serveUntilDone(cmd.Context(), listener, handler)
}

func serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
