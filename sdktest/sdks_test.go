package sdktest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/coder/websocket"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/resilient/resilient/command"
)

// dummyKey is every SDK's credential. None of them looks for another.
const dummyKey = "dummy"

// call makes one call of an SDK. The request holds id, so that the server can count it.
type call func(ctx context.Context, id string) error

// sdk is a real client, and as much of its provider as the client needs.
type sdk struct {
	name  string
	http2 bool
	// retries says that it has retries of its own, which dial can turn off.
	retries bool
	// unraced says that its read does not show itself to be one that may be raced.
	unraced bool
	// safeWrite says that its write is a PUT or has an idempotency key.
	safeWrite bool

	dial                   func(client *http.Client, url string, retries bool) (read, write call)
	answer, throttle, fail http.HandlerFunc
}

func reply(status int, contentType, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

const (
	jsonType = "application/json"
	xmlType  = "application/xml"
	sqsType  = "application/x-amz-json-1.0"
)

var sdks = []*sdk{openaiSDK, anthropicSDK, s3SDK, sqsSDK, githubSDK, stripeSDK, connectSDK, websocketSDK, proxySDK}

// errorOf drops a call's result.
func errorOf[T any](_ T, err error) error { return err }

// maxRetries is the default of openai-go, anthropic-sdk-go and stripe-go, or none.
func maxRetries(retries bool) int {
	if retries {
		return 2
	}
	return 0
}

// openaiOptions are given to single services, which unlike a client read nothing of the environment.
func openaiOptions(client *http.Client, url string, retries bool) []openaioption.RequestOption {
	return []openaioption.RequestOption{
		openaioption.WithHTTPClient(client),
		openaioption.WithBaseURL(url), openaioption.WithAPIKey(dummyKey), openaioption.WithMaxRetries(maxRetries(retries)),
	}
}

func chat(id string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "model", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(id)}}
}

var openaiSDK = &sdk{
	name: "openai-go", http2: true, retries: true,
	dial: func(client *http.Client, url string, retries bool) (read, write call) {
		options := openaiOptions(client, url, retries)
		models, chats := openai.NewModelService(options...), openai.NewChatCompletionService(options...)
		return func(ctx context.Context, id string) error { return errorOf(models.Get(ctx, id)) },
			func(ctx context.Context, id string) error { return errorOf(chats.New(ctx, chat(id))) }
	},
	answer:   reply(200, jsonType, `{"id":"1"}`),
	throttle: reply(429, jsonType, `{"error":{"type":"requests","code":"rate_limit_exceeded","message":"slow down"}}`),
	fail:     reply(503, jsonType, `{"error":{"type":"server_error","message":"overloaded"}}`),
}

func newAnthropic(client *http.Client, url string, retries bool) anthropic.Client {
	return anthropic.NewClient(
		anthropicoption.WithHTTPClient(client),
		anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey(dummyKey),
		anthropicoption.WithMaxRetries(maxRetries(retries)),
	)
}

func message(id string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: "model", MaxTokens: 100, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(id))},
	}
}

var anthropicSDK = &sdk{
	name: "anthropic-sdk-go", http2: true, retries: true,
	dial: func(client *http.Client, url string, retries bool) (read, write call) {
		c := newAnthropic(client, url, retries)
		return func(ctx context.Context, id string) error {
				return errorOf(c.Models.Get(ctx, id, anthropic.ModelGetParams{}))
			},
			func(ctx context.Context, id string) error { return errorOf(c.Messages.New(ctx, message(id))) }
	},
	answer:   reply(200, jsonType, `{"id":"1"}`),
	throttle: reply(429, jsonType, `{"type":"error","error":{"type":"rate_limit_error","message":"slow down"}}`),
	fail:     reply(529, jsonType, `{"type":"error","error":{"type":"overloaded_error","message":"overloaded"}}`),
}

func awsConfig(client *http.Client, url string, retries bool) aws.Config {
	cfg := aws.Config{
		Region: "test", BaseEndpoint: &url,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: dummyKey, SecretAccessKey: dummyKey}, nil
		}),
	}
	cfg.HTTPClient = client
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) { o.Backoff = retry.BackoffDelayerFunc(meanBackoff) })
	}
	if !retries {
		cfg.RetryMaxAttempts = 1
	}
	return cfg
}

// meanBackoff is the mean of the AWS SDK's own waits. Their jitter has no seed, and
// would decide how many of its retries outlast a short outage.
func meanBackoff(attempt int, err error) (time.Duration, error) {
	first := 25 * time.Millisecond
	if retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() {
		first = 500 * time.Millisecond
	}
	return first << (attempt - 1), nil
}

func newS3(client *http.Client, url string, retries bool) *s3.Client {
	return s3.NewFromConfig(awsConfig(client, url, retries), func(o *s3.Options) { o.UsePathStyle = true })
}

var s3SDK = &sdk{
	name: "S3", retries: true, safeWrite: true,
	dial: func(client *http.Client, url string, retries bool) (read, write call) {
		c := newS3(client, url, retries)
		read = func(ctx context.Context, id string) error {
			object, err := c.GetObject(ctx, &s3.GetObjectInput{Bucket: new("bucket"), Key: &id})
			if err != nil {
				return err
			}
			defer object.Body.Close()
			return errorOf(io.ReadAll(object.Body))
		}
		return read, func(ctx context.Context, id string) error {
			return errorOf(c.PutObject(ctx, &s3.PutObjectInput{Bucket: new("bucket"), Key: &id, Body: strings.NewReader("text")}))
		}
	},
	answer: reply(200, "text/plain", "text"),
	throttle: reply(503, xmlType, `<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>`,
		"Server", "AmazonS3", "X-Amz-Request-Id", "1"),
	fail: reply(500, xmlType, `<Error><Code>InternalError</Code><Message>Please try again.</Message></Error>`),
}

func newSQS(client *http.Client, url string, retries bool) *sqs.Client {
	return sqs.NewFromConfig(awsConfig(client, url, retries))
}

var sqsSDK = &sdk{
	name: "SQS", retries: true, unraced: true, // every request is a POST
	dial: func(client *http.Client, url string, retries bool) (read, write call) {
		c := newSQS(client, url, retries)
		read = func(ctx context.Context, id string) error {
			return errorOf(c.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &id}))
		}
		return read, func(ctx context.Context, id string) error {
			return errorOf(c.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &url, MessageBody: &id}))
		}
	},
	answer: reply(200, sqsType, `{}`),
	throttle: reply(400, sqsType, `{"__type":"com.amazonaws.sqs#RequestThrottled","message":"slow down"}`,
		"X-Amzn-Query-Error", "RequestThrottled;Sender"),
	fail: reply(500, sqsType, `{"__type":"InternalFailure","message":"try again"}`),
}

func newGitHub(client *http.Client, url string) *github.Client {
	url += "/"
	return command.Must(github.NewClient(
		github.WithHTTPClient(client),
		github.WithURLs(&url, &url), github.WithAuthToken(dummyKey),
	))
}

var githubSDK = &sdk{
	name: "go-github", http2: true,
	dial: func(client *http.Client, url string, _ bool) (read, write call) {
		c := newGitHub(client, url)
		read = func(ctx context.Context, id string) error {
			_, _, err := c.Gists.Get(ctx, id)
			return err
		}
		return read, func(ctx context.Context, id string) error {
			_, _, err := c.Gists.Fork(ctx, id)
			return err
		}
	},
	answer:   reply(200, jsonType, `{"id":"1"}`),
	throttle: reply(429, jsonType, `{"message":"slow down"}`),
	fail:     reply(503, jsonType, `{"message":"unavailable"}`),
}

func newStripe(client *http.Client, url string, retries bool) *stripe.Client {
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient: client,
		URL:        &url, MaxNetworkRetries: new(int64(maxRetries(retries))),
		EnableTelemetry: new(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return stripe.NewClient(dummyKey, stripe.WithBackends(backends))
}

var stripeSDK = &sdk{
	name: "stripe-go", http2: true, retries: true, safeWrite: true,
	dial: func(client *http.Client, url string, retries bool) (read, write call) {
		charges := newStripe(client, url, retries).V1Charges
		read = func(ctx context.Context, id string) error { return errorOf(charges.Retrieve(ctx, id, nil)) }
		return read, func(ctx context.Context, id string) error {
			return errorOf(charges.Create(ctx, &stripe.ChargeCreateParams{Description: &id}))
		}
	},
	answer:   reply(200, jsonType, `{"id":"ch_1"}`),
	throttle: reply(429, jsonType, `{"error":{"type":"invalid_request_error","code":"rate_limit","message":"slow down"}}`),
	fail:     reply(503, jsonType, `{"error":{"type":"api_error","message":"unavailable"}}`),
}

type text = wrapperspb.StringValue

const procedure = "/test.Texts/Echo"

var noSideEffects = connect.WithIdempotency(connect.IdempotencyNoSideEffects)

// connectHandler is a real Connect server that answers with code, where 0 is a success.
func connectHandler(code connect.Code) http.HandlerFunc {
	return connect.NewUnaryHandlerSimple(procedure, func(_ context.Context, in *text) (*text, error) {
		if code != 0 {
			return nil, connect.NewError(code, errors.New("not now"))
		}
		return in, nil
	}, noSideEffects, connect.WithCompressMinBytes(1<<20)).ServeHTTP
}

var connectSDK = &sdk{
	name: "Connect", http2: true,
	dial: func(client *http.Client, url string, _ bool) (read, write call) {
		calling := func(options ...connect.ClientOption) call {
			c := connect.NewClient[text, text](client, url+procedure, options...)
			return func(ctx context.Context, id string) error {
				return errorOf(c.CallUnary(ctx, connect.NewRequest(wrapperspb.String(id))))
			}
		}
		return calling(connect.WithHTTPGet(), noSideEffects, connect.WithProtoJSON()), calling()
	},
	answer: connectHandler(0), throttle: connectHandler(connect.CodeResourceExhausted), fail: connectHandler(connect.CodeUnavailable),
}

func dialWebsocket(ctx context.Context, client *http.Client, url string) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial sees to it
	return conn, err
}

func echo(ctx context.Context, conn *websocket.Conn, text string) error {
	if err := conn.Write(ctx, websocket.MessageText, []byte(text)); err != nil {
		return err
	}
	_, got, err := conn.Read(ctx)
	if err == nil && string(got) != text {
		return fmt.Errorf("sent %q and got %q", text, got)
	}
	return err
}

// websocketSDK has no write: a handshake is a GET, and messages pass untouched.
var websocketSDK = &sdk{
	name: "coder/websocket", unraced: true,
	dial: func(client *http.Client, url string, _ bool) (read, write call) {
		return func(ctx context.Context, id string) error {
			conn, err := dialWebsocket(ctx, client, url+"/"+id)
			if err != nil {
				return err
			}
			return errors.Join(echo(ctx, conn, id), conn.CloseNow())
		}, nil
	},
	answer: func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		for {
			kind, text, err := conn.Read(r.Context())
			if err != nil || conn.Write(r.Context(), kind, text) != nil {
				return
			}
		}
	},
	throttle: reply(429, "text/plain", "slow down"),
	fail:     reply(503, "text/plain", "unavailable"),
}

func newProxy(client *http.Client, target string) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(command.Must(url.Parse(target)))
	proxy.Transport = client.Transport
	proxy.ErrorLog = discard
	return proxy
}

// forward gives proxy a request as a server would, with a body that can be read only once.
func forward(ctx context.Context, proxy http.Handler, method, path string, body io.Reader) error {
	w := httptest.NewRecorder()
	proxy.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, body))
	if w.Code != http.StatusOK {
		return fmt.Errorf("the proxy answered %d", w.Code)
	}
	return nil
}

var proxySDK = &sdk{
	name: "ReverseProxy",
	dial: func(client *http.Client, url string, _ bool) (read, write call) {
		proxy := newProxy(client, url)
		read = func(ctx context.Context, id string) error {
			return forward(ctx, proxy, http.MethodGet, "/orders/"+id, nil)
		}
		return read, func(ctx context.Context, id string) error {
			return forward(ctx, proxy, http.MethodPost, "/orders", strings.NewReader(id))
		}
	},
	answer:   reply(200, "text/plain", "text"),
	throttle: reply(429, "text/plain", "slow down"),
	fail:     reply(503, "text/plain", "unavailable"),
}
