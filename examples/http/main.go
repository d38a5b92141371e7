// Command http calls a flaky server through a protected client. The server sheds
// its own excess load.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	reg := command.NewRegistry()

	shedder, err := resilienthttp.NewMiddleware(reg, resilienthttp.ServerOptions{
		Name: "shop.server",
	})
	if err != nil {
		return err
	}
	server := httptest.NewServer(shedder.Wrap(shop()))
	defer server.Close()

	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "shop"})
	if err != nil {
		return err
	}

	for _, call := range []struct{ method, path, key string }{
		{http.MethodGet, "/prices", ""},
		{http.MethodPost, "/orders", ""},
		{http.MethodPost, "/refunds", "refund-17"},
	} {
		req, err := http.NewRequest(call.method, server.URL+call.path, strings.NewReader("{}"))
		if err != nil {
			return err
		}
		if call.key != "" {
			req.Header.Set("Idempotency-Key", call.key)
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		text, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil {
			return err
		}
		fmt.Printf("%s %s: %s, %s\n", call.method, call.path, resp.Status, text)
	}
	return nil
}

// shop fails the first request for each path.
func shop() http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"/prices", "/orders", "/refunds"} {
		var requests atomic.Int64
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			n := requests.Add(1)
			if n == 1 {
				w.WriteHeader(http.StatusBadGateway)
			}
			fmt.Fprint(w, "attempt ", n)
		})
	}
	return mux
}
