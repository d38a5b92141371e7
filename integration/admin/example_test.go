package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
)

func ExampleNew() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	reg := command.NewRegistry()

	mux := http.NewServeMux()
	mux.Handle("/admin/", admin.New(ctx, reg, admin.Options{Token: os.Getenv("RESILIENT_TOKEN")}))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/admin/", nil))
	fmt.Println(w.Code, w.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}

// Behind a proxy that signs people in, and strips these headers from what they send.
func ExampleOptions_authorize() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	reg, auditLog := command.NewRegistry(), slog.New(slog.DiscardHandler)

	handler := admin.New(ctx, reg, admin.Options{
		Authorize: func(r *http.Request) (user string, err error) {
			if r.Header.Get("X-Team") != "on-call" {
				return "", errors.New("you are not on call")
			}
			return r.Header.Get("X-User"), nil
		},
		Logger: auditLog,
	})

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/api/v1/reset", strings.NewReader(`{"name": "db"}`)))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 403 {"error":"changes are not allowed: you are not on call"}
}
