package admin

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// unreadBody is how long a client may take to send a body that nobody will read.
const unreadBody = time.Second

// server is what the handlers of a process and of a fleet have in common: the
// page, the routes, and the rules of access.
type server struct {
	options   Options
	store     string // in which a fleet stores its changes
	done      <-chan struct{}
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

func newServer(ctx context.Context, options Options) *server {
	options.Token = strings.TrimSpace(options.Token)
	s := &server{
		options: options, done: ctx.Done(), instance: rand.Text(),
		streams: make(chan struct{}, maxStreams),
		denials: rate.Sometimes{Interval: time.Second},
	}
	s.endpoints = map[string]endpoint{
		adminapi.PathCheck:  answering(checkValue),
		adminapi.PathAccess: {http.MethodGet, s.access},
	}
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
	select {
	case <-s.done:
		return adminapi.Refuse(http.StatusServiceUnavailable, "the admin handler has stopped: its context has ended")
	default:
		return e.serve(w, r)
	}
}
