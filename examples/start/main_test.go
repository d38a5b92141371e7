package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServiceRetriesAReadAndSendsItsReceipt(t *testing.T) {
	var reads atomic.Int64
	receipts := make(chan string, 1)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			receipts <- r.URL.Path
		case reads.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, "12.50")
		}
	}))
	defer api.Close()

	mux, ended := http.NewServeMux(), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() { ended <- serve(ctx, mux, api.URL, filepath.Join(t.TempDir(), "jobs.db")) }()
	ask := func(method, path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(method, "http://127.0.0.1"+path, nil))
		return w
	}
	require.Eventually(t, func() bool { return ask(http.MethodGet, "/admin/").Code == http.StatusOK }, time.Minute, time.Millisecond)

	assert.Equal(t, "12.50", ask(http.MethodGet, "/price").Body.String())
	assert.Equal(t, http.StatusOK, ask(http.MethodPost, "/orders/17").Code)
	assert.Equal(t, "/receipts/17", <-receipts)
	stop()
	assert.NoError(t, <-ended)
}
