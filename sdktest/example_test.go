package sdktest_test

import (
	"context"
	"log"
	"net/http/httputil"

	"connectrpc.com/connect"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/coder/websocket"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// This has the lines of the manual. It is compiled, and never run.
func Example() {
	var (
		ctx       = context.Background()
		reg       = command.NewRegistry()
		awsConfig aws.Config
		proxy     httputil.ReverseProxy
		key, url  string
	)
	type text struct{}
	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "provider"})
	if err != nil {
		log.Fatal(err)
	}

	gpt := openai.NewClient(openaioption.WithHTTPClient(client))
	claude := anthropic.NewClient(anthropicoption.WithHTTPClient(client))
	awsConfig.HTTPClient = client // after loading it, and before s3.NewFromConfig or sqs.NewFromConfig
	hub, hubErr := github.NewClient(github.WithHTTPClient(client))
	payments := stripe.NewClient(key, stripe.WithBackends(stripe.NewBackends(client)))
	texts := connect.NewClient[text, text](client, url) // a generated client takes it first too
	conn, _, dialErr := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client})
	proxy.Transport = client.Transport

	log.Print(gpt, claude, awsConfig, hub, hubErr, payments, texts, conn, dialErr, &proxy)
}
