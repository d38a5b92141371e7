package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"
)

// condition is how a provider behaves.
type condition int32

const (
	healthy   condition = iota
	throttled           // it answers 429, and asks for a wait of pause
	stalled             // it sends its headers, and then nothing
	broken              // it drops the connection after the first word
)

const pause = 2 * time.Second

// provider simulates an API for chat completions, in OpenAI's format.
type provider struct {
	*httptest.Server
	key, model string
	condition  atomic.Int32
	prompts    atomic.Int64 // how many it has been sent
}

func newProvider(name string) *provider {
	p := &provider{key: "key-of-" + name, model: "model-of-" + name}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", p.complete)
	p.Server = httptest.NewServer(mux)
	return p
}

func (p *provider) become(c condition) { p.condition.Store(int32(c)) }

func (p *provider) complete(w http.ResponseWriter, r *http.Request) {
	var prompt struct{ Model string }
	err := json.NewDecoder(r.Body).Decode(&prompt)
	p.prompts.Add(1)
	switch c := condition(p.condition.Load()); {
	case strings.Join(r.Header["Authorization"], "") != "Bearer "+p.key:
		refuse(w, http.StatusUnauthorized, "invalid_api_key")
	case err != nil || prompt.Model != p.model:
		refuse(w, http.StatusNotFound, "model_not_found")
	case c == throttled:
		w.Header().Set("Retry-After-Ms", fmt.Sprint(pause.Milliseconds()))
		refuse(w, http.StatusTooManyRequests, "rate_limit_exceeded")
	default:
		stream(w, r, c)
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"code": %q, "message": %q}}`, code, http.StatusText(status))
}

func stream(w http.ResponseWriter, r *http.Request, c condition) {
	w.Header().Set("Content-Type", "text/event-stream")
	out := http.NewResponseController(w)
	_ = out.Flush()
	if c == stalled {
		<-r.Context().Done()
		return
	}
	for word := range strings.SplitAfterSeq("Tea is best when it is hot.", " ") {
		fmt.Fprintf(w, `data: {"object": "chat.completion.chunk", "choices": [{"delta": {"content": %q}}]}`+"\n\n", word)
		_ = out.Flush()
		if c == broken {
			panic(http.ErrAbortHandler)
		}
		time.Sleep(20 * time.Millisecond)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}
