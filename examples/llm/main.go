// Command llm streams answers from two simulated providers, while the first is
// throttled, stalls and dies.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func newClient(reg *command.Registry, first, second *provider) (*http.Client, error) {
	return resilienthttp.NewClient(reg, resilienthttp.Options{
		Name: "llm",
		Endpoints: []resilienthttp.Endpoint{
			{Name: "first", URL: first.URL + "/v1", Prepare: use(first.key, first.model)},
			{Name: "second", URL: second.URL + "/v1", Prepare: use(second.key, second.model), Rank: 1},
		},
		ResendIfRefused: true,
		Settings:        func(s *config.Settings) { s.Timeout.FirstData = time.Second },
	})
}

// use returns a hook that gives a request one provider's key and model.
func use(key, model string) func(*http.Request) error {
	return func(req *http.Request) error {
		req.Header.Set("Authorization", "Bearer "+key)
		var prompt map[string]json.RawMessage
		if err := json.NewDecoder(req.Body).Decode(&prompt); err != nil {
			return err
		}
		prompt["model"] = fmt.Appendf(nil, "%q", model)
		body, err := json.Marshal(prompt)
		if err != nil {
			return err
		}
		req.Body.Close()
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		return nil
	}
}

func run(ctx context.Context) error {
	first, second := newProvider("first"), newProvider("second")
	defer second.Close()
	defer first.Close()
	reg := command.NewRegistry()
	client, err := newClient(reg, first, second)
	if err != nil {
		return err
	}
	show := func(ctx context.Context, title string) {
		fmt.Print(title, "\n  ")
		if err := ask(ctx, client, first.URL+"/v1/chat/completions"); err != nil {
			fmt.Print("[", err, "]")
		}
		fmt.Println()
	}

	show(ctx, "Both are healthy.")

	first.become(throttled)
	show(ctx, "The first is throttled, so the refused prompt moves at once.")

	first.become(healthy)
	time.Sleep(pause)
	show(ctx, "Its wait has passed, and traffic returns.")

	first.become(stalled)
	show(resilienthttp.Idempotent(ctx), "It stalls. This prompt may be sent twice, so it moves after 1 s.")

	first.become(broken)
	show(ctx, "It dies in mid-answer. The caller has had a word, so nothing is sent again.")

	first.Close()
	show(ctx, "It is dead. A prompt that was never sent always moves.")

	stats, err := reg.Stats("llm")
	if err != nil {
		return err
	}
	fmt.Printf("%d calls: %d succeeded, %d failed. Attempts: %d throttled, %d timed out.\n",
		stats.Calls, stats.Succeeded, stats.Failed, stats.Count(events.Throttled), stats.Count(events.TimedOut))
	return nil
}

// ask sends a prompt, and prints each word of the answer as it comes.
func ask(ctx context.Context, client *http.Client, url string) error {
	prompt := `{"stream": true, "messages": [{"role": "user", "content": "When is tea best?"}]}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(prompt))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the provider answered %s", resp.Status)
	}

	fmt.Print(resilienthttp.EndpointOf(resp), ": ")
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		if !isData || data == "[DONE]" {
			continue
		}
		var chunk struct {
			Choices []struct{ Delta struct{ Content string } }
		}
		if err := json.Unmarshal([]byte(data), &chunk); err != nil {
			return err
		}
		for _, choice := range chunk.Choices {
			fmt.Print(choice.Delta.Content)
		}
	}
	return lines.Err()
}
