// Command start is the service that docs/start.md builds: a protected client, a
// durable job and the dashboard.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/httpjob"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func main() {
	api := flag.String("api", "http://127.0.0.1:8080/demo", "the base URL of the dependency")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	mux := http.NewServeMux()
	mux.HandleFunc("/demo/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "this is", r.URL.Path) })
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Fatal(server.ListenAndServe()) }()
	err := serve(ctx, mux, *api, "jobs.db")
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// serve adds the service's routes to mux, and runs its jobs until ctx ends.
func serve(ctx context.Context, mux *http.ServeMux, api, path string) error {
	reg := command.NewRegistry()
	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api"})
	if err != nil {
		return err
	}
	mux.HandleFunc("GET /price", func(w http.ResponseWriter, r *http.Request) {
		req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, api+"/price", nil)
		resp, err := client.Do(req)
		if err != nil {
			http.Error(w, err.Error(), resilienthttp.StatusOf(err))
			return
		}
		defer resp.Body.Close()
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body)
	})

	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	queue, err := durable.New(store, durable.Options{})
	if err != nil {
		return err
	}
	defer queue.Close()
	receipts, err := durable.Register(queue, durable.Spec[string, struct{}]{
		Kind: "receipt",
		Run: func(ctx context.Context, order string) (struct{}, error) {
			return struct{}{}, sendReceipt(ctx, client, api, order)
		},
	})
	if err != nil {
		return err
	}
	mux.HandleFunc("POST /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		order := r.PathValue("id")
		if err := receipts.Enqueue(r.Context(), "receipt-"+order, order); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})

	mux.Handle("/admin/", admin.New(ctx, reg, admin.Options{Token: os.Getenv("RESILIENT_TOKEN"), Jobs: queue}))
	return queue.Run(ctx)
}

func sendReceipt(ctx context.Context, client *http.Client, api, order string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, api+"/receipts/"+url.PathEscape(order), nil)
	if err != nil {
		return err
	}
	job, _ := durable.Current(ctx)
	req.Header.Set("Idempotency-Key", job.Key)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return httpjob.Outcome(resp)
}
