// Command dashboard serves the admin page on loopback, over simulated
// dependencies that fail and recover.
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
	"github.com/resilient/resilient/integration/admin"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on; 0 picks a free one")
	extra := flag.Int("extra", 0, "further healthy commands, to see a large registry")
	flag.Parse()

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatalf("%v: choose another with -port", err)
	}
	ctx := context.Background()
	reg := command.NewRegistry(command.AllowChaos())
	token := cmp.Or(os.Getenv("RESILIENT_TOKEN"), rand.Text())

	mux := http.NewServeMux()
	mux.Handle("/admin/", admin.New(ctx, reg, admin.Options{Token: token}))
	mux.Handle("/{$}", http.RedirectHandler("/admin/", http.StatusFound))
	simulate(ctx, reg, *extra)

	fmt.Printf("Dashboard: http://%s/admin/\nToken:     %s\n", listener.Addr(), token)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
