package jobs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/check"
)

// servedKind keeps serve's jobs apart: it neither runs nor shows those of repeat.
const servedKind = "repeat-served"

const minServeToken = 16

type serveFlags struct {
	listen, cert, key string
	allow             []string
	plan              repeat.Plan
	attemptLimit      int
	json              bool
	store             jobStoreFlags
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --allow HOST",
		Short: "Let other systems start repeat jobs over HTTP",
		Long: `Take jobs over HTTP, and work on them. Each request needs the header
"Authorization: Bearer TOKEN", with the token in $RESILIENT_SERVE_TOKEN.

  POST /jobs        start one, with the parameters link, finalLink, maxAttempts
                    and id, in the query, a form or JSON; only link is required
  GET /jobs/ID      its state and attempts
  DELETE /jobs/ID   cancel it

A job calls only the hosts given with --allow, redirects included, whichever
worker runs it.

` + notifierHelp,
		Example: `  export RESILIENT_SERVE_TOKEN=$(openssl rand -hex 24)
  resilient serve --allow ci.example.com --allow '*.internal.example.com:8443'

  curl -H "Authorization: Bearer $RESILIENT_SERVE_TOKEN" localhost:8470/jobs \
    --data-urlencode link=https://ci.example.com/builds/42 -d maxAttempts=30`,
		Args: cli.Operands(0, 0, "it takes no argument: give each host with --allow"),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.allow, "allow", nil, "a `host` that jobs may call: host (ports 80 and 443), host:port, *.domain or https://host")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8470", "`address` to listen on")
	flags.StringVar(&f.cert, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&f.key, "tls-key", "", "`file` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.IntVar(&f.attemptLimit, "attempt-limit", 1000, "the highest maxAttempts that a caller may ask for")
	addScheduleFlags(cmd, &f.plan)
	flags.BoolVar(&f.json, "json", false, "print a line of JSON for each event")
	f.store.addWithLease(cmd)
	return cmd
}

func (f *serveFlags) validate(token string) error {
	sample := f.plan
	sample.Until.URL = "http://localhost"
	switch {
	case len(token) < minServeToken:
		return fmt.Errorf("set RESILIENT_SERVE_TOKEN to a secret of at least %d characters, such as from `openssl rand -hex 24`", minServeToken)
	case len(f.allow) == 0:
		return errors.New("give each host that jobs may call with --allow, as in --allow api.example.com")
	}
	if err := errors.Join(checkScheduleFlags(f.plan), check.AtLeast("--attempt-limit", f.attemptLimit, f.plan.MaxAttempts)); err != nil {
		return err
	}
	return sample.Validate()
}

func (f *serveFlags) run(cmd *cobra.Command) error {
	token := strings.TrimSpace(os.Getenv("RESILIENT_SERVE_TOKEN"))
	if err := f.validate(token); err != nil {
		return err
	}
	notifiers, err := notifiersFromEnv()
	if err != nil {
		return err
	}
	s, err := f.store.open(cmd.Context(), mayCreate)
	if err != nil {
		return err
	}
	defer s.close()
	repeater, err := repeat.New(s.queue, repeat.Options{Kind: servedKind, Allow: f.allow, Notifiers: notifiers})
	if err != nil {
		return err
	}
	listener, address, err := f.listener()
	if err != nil {
		return err
	}
	log := newJobLog(cmd, f.json)
	defer s.abortAtSecondSignal(cmd.Context(), log)()
	s.queue.Subscribe(log.worker(len(notifiers) > 0))
	log.print(jobLine{Event: "listening", Address: address}, "listening on "+address+", with the jobs in "+s.name)
	if f.cert == "" && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		log.write(log.errOut, "resilient: the token crosses the network in the clear: give --tls-cert and --tls-key, or put a proxy with TLS in front")
	}

	api := &serveAPI{queue: s.queue, repeater: repeater, plan: f.plan, attemptLimit: f.attemptLimit}
	server := &http.Server{
		Handler:     api.handler(token),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: maxServeRequest,
	}
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return s.queue.Run(ctx) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	return group.Wait()
}

func (f *serveFlags) listener() (_ net.Listener, url string, _ error) {
	var config *tls.Config
	if f.cert != "" {
		certificate, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.Listen("tcp", f.listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("%w: give a free host:port with --listen", err)
	case config != nil:
		return tls.NewListener(listener, config), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}
