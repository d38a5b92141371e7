package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/retrypolicy"
)

type words = iter.Seq2[string, error]

// simulateAssistant streams answers from two providers, on the quotas of four customers.
func simulateAssistant(ctx context.Context, reg *command.Registry) {
	assistant := command.Must(command.NewStream(reg, command.Spec[int, words]{
		Name:      "assistant.answer",
		Endpoints: []command.Endpoint[int]{{Name: "first"}, {Name: "second", Rank: 1}},
		Quota:     func(_ context.Context, id int) string { return fmt.Sprint("customer", id%4) },
		Run:       answer,
	}))
	drive(ctx, 6, func(ctx context.Context, id int) (last string, err error) {
		for last, err = range assistant.Execute(ctx, id) {
			if err != nil {
				break
			}
		}
		return last, err
	})
}

// answer has a first provider that at times is down, and at others has no quota left for one customer.
func answer(ctx context.Context, id int) (words, error) {
	switch first := command.EndpointOf(ctx) == "first"; {
	case first && during(70, 100):
		return nil, errors.New("503 Service Unavailable")
	case first && id%4 == 0 && during(5, 50):
		return nil, command.Classified(retrypolicy.After(errors.New("429 Too Many Requests"), 15*time.Second), command.Throttled)
	}
	return func(yield func(string, error) bool) {
		for range 20 {
			word, err := respond(ctx, 150*time.Millisecond)
			if !yield(word, err) || err != nil {
				return
			}
		}
	}, nil
}
