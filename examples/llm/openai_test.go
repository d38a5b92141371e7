package main

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/timeout"
)

const wholeAnswer = "Tea is best when it is hot."

// chat is the official OpenAI client on top of ours, with two providers behind it.
type chat struct {
	first, second *provider
	reg           *command.Registry
	completions   openai.ChatCompletionService
}

func newChat(t *testing.T) *chat {
	c := &chat{first: newProvider("first"), second: newProvider("second"), reg: command.NewRegistry()}
	t.Cleanup(c.first.Close)
	t.Cleanup(c.second.Close)
	c.connect(command.Must(newClient(c.reg, c.first, c.second)))
	return c
}

// connect makes the service alone, since openai.NewClient would read the environment.
func (c *chat) connect(client *http.Client) {
	c.completions = openai.NewChatCompletionService(
		option.WithBaseURL(c.first.URL+"/v1"), option.WithAPIKey(c.first.key),
		option.WithHTTPClient(client), option.WithMaxRetries(0),
	)
}

func (c *chat) ask(ctx context.Context) (answer string, err error) {
	stream := c.completions.NewStreaming(ctx, openai.ChatCompletionNewParams{
		Model:    c.first.model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("When is tea best?")},
	})
	defer stream.Close()
	for stream.Next() {
		answer += stream.Current().Choices[0].Delta.Content
	}
	return answer, stream.Err()
}

func TestOpenAIClientStreamsWhateverBefallsTheFirstProvider(t *testing.T) {
	for name, want := range map[string]struct {
		first            condition
		dead, idempotent bool
		answer           string
		err              error
		prompts          [2]int64
	}{
		"healthy":             {answer: wholeAnswer, prompts: [2]int64{1, 0}},
		"throttled":           {first: throttled, answer: wholeAnswer, prompts: [2]int64{1, 1}},
		"dead":                {dead: true, answer: wholeAnswer, prompts: [2]int64{0, 1}},
		"stalled":             {first: stalled, err: timeout.ErrExceeded, prompts: [2]int64{1, 0}},
		"stalled, idempotent": {first: stalled, idempotent: true, answer: wholeAnswer, prompts: [2]int64{1, 1}},
		"broken, idempotent":  {first: broken, idempotent: true, answer: "Tea ", err: io.ErrUnexpectedEOF, prompts: [2]int64{1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			c, ctx := newChat(t), t.Context()
			c.first.become(want.first)
			if want.dead {
				c.first.Close()
			}
			if want.idempotent {
				ctx = resilienthttp.Idempotent(ctx)
			}
			answer, err := c.ask(ctx)
			require.ErrorIs(t, err, want.err)
			assert.Equal(t, want.answer, answer)
			assert.Equal(t, want.prompts, [2]int64{c.first.prompts.Load(), c.second.prompts.Load()})
			stats := command.Must(c.reg.Stats("llm"))
			assert.Equal(t, want.err == nil, stats.Succeeded == 1)
			assert.Equal(t, want.err != nil, stats.Failed == 1)
			assert.Zero(t, stats.Streams)
		})
	}
}

func TestOpenAIClientGetsItsOwnErrorAndItsKeyStaysWithItsProvider(t *testing.T) {
	c := newChat(t)
	c.second.key, c.second.model = c.first.key, c.first.model // so it would answer if the key reached it
	c.connect(command.Must(resilienthttp.NewClient(c.reg, resilienthttp.Options{
		Name:      "llm",
		Endpoints: []resilienthttp.Endpoint{{Name: "first", URL: c.first.URL + "/v1"}, {URL: c.second.URL + "/v1", Rank: 1}},
	})))
	answer, err := c.ask(t.Context())
	require.NoError(t, err)
	assert.Equal(t, wholeAnswer, answer)

	require.NoError(t, c.reg.Set("llm", map[string]string{"endpoints.drained": "first"}))
	_, err = c.ask(t.Context())
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "invalid_api_key", refusal.Code)
}
