package jobs

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/retrypolicy"
)

func addScheduleFlags(cmd *cobra.Command, p *repeat.Plan) {
	flags := cmd.Flags()
	flags.IntVar(&p.MaxAttempts, "max-attempts", repeat.DefaultMaxAttempts, "attempts of each of the two requests")
	flags.DurationVar(&p.Wait, "wait", repeat.DefaultWait, "wait after a failed attempt")
	flags.StringVar((*string)(&p.Backoff), "backoff", string(retrypolicy.Constant), "`kind` of growth of the waits: constant, linear, exponential or fibonacci")
	flags.DurationVar(&p.MaxWait, "max-wait", repeat.DefaultMaxWait, "longest wait that back-off or Retry-After can bring about")
	flags.Float64Var(&p.Jitter, "jitter", 0, "spread each wait by up to this `share` of it, from 0 to 1")
	flags.DurationVar(&p.Timeout, "timeout", repeat.DefaultTimeout, "time limit of one attempt")
	cli.CompleteFlag(cmd, "backoff", check.Strings([]retrypolicy.Backoff{retrypolicy.Constant, retrypolicy.Linear, retrypolicy.Exponential, retrypolicy.Fibonacci})...)
}

// checkScheduleFlags refuses the zeros that a Plan would take for defaults.
func checkScheduleFlags(p repeat.Plan) error {
	return errors.Join(
		check.AtLeast("--max-attempts", p.MaxAttempts, 1),
		check.Positive("--wait", p.Wait),
		check.Positive("--max-wait", p.MaxWait),
		check.Positive("--timeout", p.Timeout),
	)
}

// callFlags describe one request. Those of the second have a prefix.
type callFlags struct {
	call             repeat.Call
	prefix           string
	headers, secrets []string
	body, bodyFile   string
}

func (f *callFlags) add(cmd *cobra.Command, prefix string) {
	f.prefix = prefix
	flags := cmd.Flags()
	short := func(letter string) string {
		if prefix != "" {
			return ""
		}
		return letter
	}
	usage := func(flag, value, text string) string {
		if prefix != "" {
			return "like --" + flag + " `" + value + "`, for the --then request"
		}
		return text
	}
	flags.StringVarP(&f.call.Method, prefix+"method", short("X"), "", usage("method", "method", "HTTP `method` (default GET, or POST with a body)"))
	flags.StringArrayVarP(&f.headers, prefix+"header", short("H"), nil, usage("header", "'Name: value'", "send the header `'Name: value'`, which is stored with the job"))
	flags.StringArrayVar(&f.secrets, prefix+"secret-header", nil, usage("secret-header", "Name=VARIABLE", "send the header `Name=VARIABLE`, with its value from the environment and not stored"))
	flags.StringVar(&f.body, prefix+"body", "", usage("body", "text", "send this `text` as the body"))
	flags.StringVar(&f.bodyFile, prefix+"body-file", "", usage("body-file", "file", "send this `file` as the body; - is standard input"))
	flags.StringVar(&f.call.Status, prefix+"expect-status", "", usage("expect-status", "list", "`list` of the statuses that count as success, as in 200,404 or 2xx,3xx (default 2xx)"))
	flags.StringVar(&f.call.Text, prefix+"expect-text", "", usage("expect-text", "text", "`text` that the answer's body must also hold"))
	cmd.MarkFlagsMutuallyExclusive(prefix+"body", prefix+"body-file")
}

// resolve's errors quote no value, which may be a secret in the wrong place.
func (f *callFlags) resolve(cmd *cobra.Command, url string) (repeat.Call, error) {
	call := f.call
	call.URL, call.Header, call.SecretHeader, call.Body = url, http.Header{}, map[string]string{}, []byte(f.body)
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return call, fmt.Errorf("--%sheader has no colon: write 'Name: value'", f.prefix)
		}
		call.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	for _, secret := range f.secrets {
		name, variable, ok := strings.Cut(secret, "=")
		if !ok || strings.Contains(name, ":") {
			return call, fmt.Errorf("--%ssecret-header takes Name=VARIABLE: a header's name, and that of an environment variable without $", f.prefix)
		}
		call.SecretHeader[strings.TrimSpace(name)] = strings.TrimSpace(variable)
	}
	if f.bodyFile != "" {
		read := make(chan error, 1)
		var body []byte
		go func() { // a terminal or a pipe may block, and Ctrl-C must not wait for it
			var err error
			body, err = readRequestBody(cmd.InOrStdin(), f.bodyFile)
			read <- err
		}()
		select {
		case <-cmd.Context().Done():
			return call, errJobInterrupted
		case err := <-read:
			call.Body = body
			if err != nil {
				return call, fmt.Errorf("--%sbody-file: %w", f.prefix, err)
			}
		}
	}
	return call, nil
}

// maxRequestBody leaves room in a job for the rest of the plan, and for base64.
const maxRequestBody = durable.MaxPayload / 2

func readRequestBody(in io.Reader, path string) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	body, err := io.ReadAll(io.LimitReader(in, maxRequestBody+1))
	if len(body) > maxRequestBody {
		return nil, fmt.Errorf("the body is stored with the job, and may have at most %d KiB", maxRequestBody>>10)
	}
	if err == nil && len(body) == 0 { // most likely a failed pipe, and the request would become a GET
		return nil, errors.New("it is empty: to send no body, leave the flag out and give the method")
	}
	return body, err
}

const notifierHelp = `When a job gives up, a message goes to the Slack webhook in
$RESILIENT_SLACK_WEBHOOK, and as JSON to the URL in $RESILIENT_WEBHOOK, if set.`

func notifiersFromEnv() (notifiers []repeat.Notifier, _ error) {
	for _, source := range []struct {
		variable string
		notifier func(string) (repeat.Notifier, error)
	}{{"RESILIENT_SLACK_WEBHOOK", repeat.Slack}, {"RESILIENT_WEBHOOK", repeat.Webhook}} {
		if url := os.Getenv(source.variable); url != "" {
			n, err := source.notifier(url)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", source.variable, err)
			}
			notifiers = append(notifiers, n)
		}
	}
	return notifiers, nil
}
