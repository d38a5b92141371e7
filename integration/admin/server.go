package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// unreadBody is how long a client may take to send a body that nobody will read.
const unreadBody = time.Second

// server serves an API, of a process or of a fleet, with the page and the rules of access.
type server struct {
	ctx       context.Context
	api       adminapi.API
	options   Options
	instance  string
	endpoints map[string]endpoint

	streams chan struct{} // holds a value for each open stream
	origins http.CrossOriginProtection
	denials rate.Sometimes
}

type endpoint struct {
	method string
	serve  func(http.ResponseWriter, *http.Request) error
}

func newServer(ctx context.Context, api adminapi.API, instance string, options Options) *server {
	options.Token = strings.TrimSpace(options.Token)
	s := &server{
		ctx: ctx, api: api, options: options, instance: instance,
		streams: make(chan struct{}, maxStreams),
		denials: rate.Sometimes{Interval: time.Second},
	}
	s.endpoints = s.routes()
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		// To keep the connection, net/http would wait without end for the rest of the
		// body, even before it sends a refusal. readBody lifts both.
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(unreadBody)) // a wrapped writer may have none
	}
	if err := s.route(w, r); err != nil {
		writeProblem(w, err)
	}
}

// route goes by the end of the path alone, so the prefix need not be known.
func (s *server) route(w http.ResponseWriter, r *http.Request) error {
	path := "/" + r.URL.Path
	e, ok := s.endpoints[path[strings.LastIndex(path, "/api/")+1:]]
	if !ok {
		return servePage(w, r)
	}
	w.Header().Set(adminapi.InstanceHeader, s.instance)
	if err := allowOnly(e.method, w, r); err != nil {
		return err
	}
	if s.ctx.Err() != nil {
		return adminapi.Refuse(http.StatusServiceUnavailable, "the admin handler has stopped: its context has ended")
	}
	return e.serve(w, r)
}
