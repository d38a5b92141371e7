// Command dashboard serves the admin page on loopback, over simulated
// dependencies that fail and recover. With -replicas it serves a fleet's.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on; 0 picks a free one")
	extra := flag.Int("extra", 0, "further healthy commands, to see a large registry")
	replicas := flag.Int("replicas", 1, "the number of replicas; the last of several has troubles of its own")
	flag.Parse()
	if *replicas < 1 {
		log.Fatal("-replicas must be 1 or more")
	}

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatalf("%v: choose another with -port", err)
	}
	token := cmp.Or(os.Getenv("RESILIENT_TOKEN"), rand.Text())
	s := shop{token: token, extra: *extra, jobs: durable.NewMemoryStore()}
	handler, err := s.start(context.Background(), *replicas)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Dashboard: http://%s/admin/\nToken:     %s\n", listener.Addr(), token)
	serve(listener, handler)
}

// shop is what the replicas have in common.
type shop struct {
	token string
	extra int
	jobs  durable.Store
}

// start returns the dashboard of one replica, or of several.
func (s shop) start(ctx context.Context, replicas int) (http.Handler, error) {
	if replicas == 1 {
		return s.startReplica(ctx, false), nil
	}
	fleet := admin.Fleet{Token: s.token}
	for i := range replicas {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		address := listener.Addr().String() + "/admin"
		fmt.Printf("Replica %d: http://%s/\n", i+1, address)
		fleet.Addresses = append(fleet.Addresses, address)
		go serve(listener, s.startReplica(ctx, i == replicas-1))
	}
	return admin.NewFleet(ctx, fleet, admin.Options{Token: s.token})
}

// startReplica starts what would be one process, and returns its admin handler.
func (s shop) startReplica(ctx context.Context, odd bool) http.Handler {
	reg := command.NewRegistry(command.AllowChaos())
	handler := admin.New(ctx, reg, admin.Options{Token: s.token, Jobs: work(ctx, s.jobs)})
	simulate(ctx, reg, s.extra)
	simulateAssistant(ctx, reg)
	simulateCart(ctx, reg, odd)
	return handler
}

func serve(listener net.Listener, handler http.Handler) {
	mux := http.NewServeMux()
	mux.Handle("/admin/", handler)
	mux.Handle("/{$}", http.RedirectHandler("/admin/", http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
