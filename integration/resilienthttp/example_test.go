package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// failingOnce answers its first request with status, and later ones with 200.
func failingOnce(status int) *httptest.Server {
	first := make(chan int, 1)
	first <- status
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case status := <-first:
			w.WriteHeader(status)
		default:
		}
	}))
}

func show(client *http.Client, req *http.Request) {
	resp, err := client.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
}

func ExampleNewClient() {
	server := failingOnce(http.StatusServiceUnavailable)
	defer server.Close()

	reg := command.NewRegistry()
	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api"})
	if err != nil {
		panic(err)
	}
	show(client, command.Must(http.NewRequest(http.MethodGet, server.URL, nil)))
	// Output: 200 OK
}

func ExampleIdempotent() {
	server := failingOnce(http.StatusServiceUnavailable)
	defer server.Close()
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{Name: "api"}))
	ctx, url, query := context.Background(), server.URL, strings.NewReader(`{"match": "tea"}`)

	req, err := http.NewRequestWithContext(resilienthttp.Idempotent(ctx), http.MethodPost, url, query)
	if err != nil {
		panic(err)
	}
	show(client, req)
	// Output: 200 OK
}

func ExampleResendIfRefused() {
	server := failingOnce(http.StatusTooManyRequests)
	defer server.Close()
	ctx, url, prompt := context.Background(), server.URL, strings.NewReader(`{"prompt": "tea"}`)

	options := resilienthttp.Options{
		Name:      "api",
		Quota:     func(req *http.Request) string { return req.Header.Get("Authorization") },
		Partition: func(req *http.Request) string { return req.URL.Host + "/" + req.Header.Get("X-Tenant") },
		Cost:      func(req *http.Request) int { return 1 + int(max(req.ContentLength, 0)/1000) },
	}
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), options))

	req, err := http.NewRequestWithContext(resilienthttp.ResendIfRefused(ctx), http.MethodPost, url, prompt)
	if err != nil {
		panic(err)
	}
	show(client, req)
	// Output: 200 OK
}

func ExampleEndpoint() {
	first, second := failingOnce(http.StatusBadGateway), failingOnce(http.StatusOK)
	defer first.Close()
	defer second.Close()
	reg, firstKey, secondKey := command.NewRegistry(), "one", "two"

	bearer := func(key string) func(*http.Request) error {
		return func(req *http.Request) error {
			req.Header.Set("Authorization", "Bearer "+key)
			return nil
		}
	}
	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{
		Name: "rates",
		Endpoints: []resilienthttp.Endpoint{
			{Name: "eu", URL: first.URL + "/v1", Prepare: bearer(firstKey)},
			{Name: "us", URL: second.URL + "/api/v1", Prepare: bearer(secondKey), Rank: 1},
		},
	})
	if err != nil {
		panic(err)
	}
	resp, err := client.Get(first.URL + "/v1/rates/today")
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "from", resilienthttp.EndpointOf(resp))
	// Output: 200 OK from us
}

func ExampleJudge() {
	server := failingOnce(http.StatusNotFound)
	defer server.Close()

	options := resilienthttp.Options{
		Name: "api",
		Judge: func(req *http.Request, resp *http.Response, err error) error {
			if err == nil && resp.StatusCode == http.StatusNotFound && strings.HasPrefix(req.URL.Path, "/exports/") {
				return errors.New("the export has not been replicated yet")
			}
			return resilienthttp.Judge(req, resp, err)
		},
	}
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), options))
	show(client, command.Must(http.NewRequest(http.MethodGet, server.URL+"/exports/7", nil)))
	// Output: 200 OK
}

func ExampleOptions_fallback() {
	server := failingOnce(http.StatusBadGateway)
	defer server.Close()

	options := resilienthttp.Options{
		Name: "api",
		Fallback: func(req *http.Request, cause error) (*http.Response, error) {
			if req.URL.Path != "/suggestions" {
				return nil, cause
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("[]"))}, nil
		},
	}
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), options))
	show(client, command.Must(http.NewRequest(http.MethodPost, server.URL+"/suggestions", nil)))
	// Output: 200 OK
}

func ExampleNewMiddleware() {
	reg, mux := command.NewRegistry(), http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	shedder, err := resilienthttp.NewMiddleware(reg, resilienthttp.ServerOptions{
		Name: "server",
		Priority: func(r *http.Request) bulkhead.Priority {
			if strings.HasPrefix(r.URL.Path, "/reports/") {
				return bulkhead.Low
			}
			return bulkhead.Normal
		},
	})
	if err != nil {
		panic(err)
	}
	handler := shedder.Wrap(mux)

	for _, mode := range []string{"auto", "force_open"} {
		if err := reg.Set("server", map[string]string{"circuit.mode": mode}); err != nil {
			panic(err)
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header()["Retry-After"])
	}
	// Output:
	// 200 []
	// 503 [5]
}
