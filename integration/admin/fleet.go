package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// Fleet says where the processes of a fleet are, and how to change them.
type Fleet struct {
	// Addresses has the URLs at which they serve the handler of [New]. A host name
	// stands for each address of its DNS record, which is looked up every 5 seconds.
	Addresses []string
	// Token is the processes' [Options.Token]. It is sent with each request to them.
	Token string
	// Editor, if there is one, stores changes in the document that the processes
	// watch, so that they also reach those that start later. Store must then say
	// where that is: "etcd" or "redis".
	Editor config.Editor
	Store  string
	// Resolver looks up the records. Defaults to net.DefaultResolver.
	Resolver *net.Resolver
	// Transport is cloned for each process, such as for its TLS settings.
	Transport *http.Transport
}

// NewFleet returns the same dashboard and API as [New], over many processes.
// options says who may make changes through it. It looks the addresses up before
// it returns, and watches the processes until ctx ends.
func NewFleet(ctx context.Context, f Fleet, options Options) (http.Handler, error) {
	if options.Jobs != nil {
		return nil, errors.New("admin: a fleet shows the jobs of its processes: give Options.Jobs to their handlers instead")
	}
	if len(f.Addresses) == 0 {
		return nil, errors.New("admin: Fleet.Addresses is empty: give the URL of an admin handler")
	}
	client, err := fleet.New(ctx, fleet.Config{
		Addresses: f.Addresses, Token: f.Token, Editor: f.Editor, Store: f.Store,
		Resolver: f.Resolver, Transport: f.Transport, Serve: true,
	})
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return newServer(ctx, client, rand.Text(), options), nil
}
