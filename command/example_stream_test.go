package command_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/retrypolicy"
)

func ExampleNewStream() {
	ctx, reg := context.Background(), command.NewRegistry()
	words := command.Must(command.NewStream(reg, command.Spec[string, iter.Seq2[string, error]]{
		Name: "words",
		Run: func(_ context.Context, text string) (iter.Seq2[string, error], error) {
			// Open the connection here, under the context.
			return func(yield func(string, error) bool) {
				for word := range strings.FieldsSeq(text) {
					if !yield(word, nil) {
						return
					}
				}
			}, nil
		},
	}))
	for word, err := range words.Execute(ctx, "one two") {
		fmt.Println(word, err)
	}
	// Output:
	// one <nil>
	// two <nil>
}

func Example_quota() {
	type prompt struct{ APIKey, Text string }
	errTooMany := errors.New("too many requests")
	ctx, reg := context.Background(), command.NewRegistry()
	ask := command.Must(command.New(reg, command.Spec[prompt, string]{
		Name:  "ask",
		Quota: func(_ context.Context, p prompt) string { return p.APIKey },
		Run: func(context.Context, prompt) (string, error) {
			// The provider has answered "too many requests, come back in a minute".
			return "", command.Classified(retrypolicy.After(errTooMany, time.Minute), command.Throttled)
		},
	}))
	for range 2 {
		_, err := ask.Execute(ctx, prompt{APIKey: "k1"})
		fmt.Println("sent:", !command.NotRun(err))
	}
	// Output:
	// sent: true
	// sent: false
}

func ExampleEndpoint() {
	type request struct{ Host, Path string }
	at := func(host string) func(context.Context, request) (request, error) {
		return func(_ context.Context, r request) (request, error) {
			r.Host = host
			return r, nil
		}
	}
	send := func(_ context.Context, r request) (string, error) {
		if r.Host == "eu.example.com" {
			return "", errors.New("connection reset")
		}
		return "answered by " + r.Host, nil
	}
	ctx, reg := context.Background(), command.NewRegistry()
	get := command.Must(command.New(reg, command.Spec[request, string]{
		Name: "rates",
		Run:  send,
		Endpoints: []command.Endpoint[request]{
			{Name: "eu", Prepare: at("eu.example.com")},
			{Name: "us", Rank: 1, Prepare: at("us.example.com")},
		},
	}))
	fmt.Println(get.Execute(ctx, request{Path: "/rates"}))
	// Output: answered by us.example.com <nil>
}
