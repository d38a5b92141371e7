package repeat_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, store durable.Store, options repeat.Options) (*repeat.Repeater, *durable.Queue) {
	t.Helper()
	q, err := durable.New(store, durable.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { q.Close() })
	r, err := repeat.New(q, options)
	require.NoError(t, err)
	return r, q
}

// run does a plan in a store of its own, with short waits unless it has its own.
func run(t *testing.T, options repeat.Options, plan repeat.Plan) (durable.Result[repeat.Answer], error) {
	t.Helper()
	if plan.Wait == 0 {
		plan.Wait = time.Millisecond
	}
	r, _ := open(t, durable.NewMemoryStore(), options)
	return r.Do(t.Context(), "job", plan)
}

func once(call repeat.Call) repeat.Plan { return repeat.Plan{Until: call, MaxAttempts: 1} }

type received struct {
	*http.Request
	body string
	at   time.Time
}

// site records the requests that its handler gets. It serves on loopback, or as a transport.
type site struct {
	URL     string
	handler http.HandlerFunc
	mu      sync.Mutex
	got     []received
}

func serve(t *testing.T, handler http.HandlerFunc) *site {
	s := &site{handler: handler}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	s.mu.Lock()
	s.got = append(s.got, received{r, string(body), time.Now()})
	s.mu.Unlock()
	s.handler(w, r)
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func (s *site) requests() []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.got)
}

func (s *site) host() string { return strings.TrimPrefix(s.URL, "http://") }

func (s *site) gaps() (gaps []time.Duration) {
	got := s.requests()
	for i := 1; i < len(got); i++ {
		gaps = append(gaps, got[i].at.Sub(got[i-1].at))
	}
	return gaps
}

// statuses answers with these in turn, and then keeps to the last.
func statuses(list ...int) http.HandlerFunc {
	var mu sync.Mutex
	return func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if w.WriteHeader(list[0]); len(list) > 1 {
			list = list[1:]
		}
	}
}

func redirectTo(url string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", url)
		w.WriteHeader(status)
	}
}

// inbox is a notifier that returns errs in turn, and then nil.
type inbox struct {
	mu       sync.Mutex
	errs     []error
	messages []repeat.Message
}

func (i *inbox) notify(_ context.Context, m repeat.Message) (err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.messages = append(i.messages, m); len(i.errs) > 0 {
		err, i.errs = i.errs[0], i.errs[1:]
	}
	return err
}

func (i *inbox) options() repeat.Options {
	return repeat.Options{Notifiers: []repeat.Notifier{i.notify}}
}
