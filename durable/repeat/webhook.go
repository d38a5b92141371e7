package repeat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/httpjob"
	"github.com/resilient/resilient/internal/httpx/httpstatus"
	"github.com/resilient/resilient/internal/httpx/retryafter"
	"github.com/resilient/resilient/retrypolicy"
)

var (
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	slackReason  = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,5}$`) // such as no_service
)

// Slack returns a notifier that posts to a Slack incoming webhook. It retries network
// errors and what [httpjob.Outcome] does, and follows no redirect. After a 429 it
// holds back all messages for the time that Slack asks for. No error holds any
// part of url.
func Slack(url string) (Notifier, error) {
	return hook{
		name: "Slack webhook",
		payload: func(m Message) any {
			// To unfurl a link Slack would request it, and the job's URL may start something.
			return map[string]any{"text": slackEscaper.Replace(m.String()), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}
		},
		refusal: func(status int, body string) error {
			switch {
			case status == http.StatusOK && body == "ok":
				return nil
			case slackReason.MatchString(body) && !strings.Contains(url, body):
				return fmt.Errorf("%s (%s)", httpstatus.Text(status), body)
			case status/100 == 2:
				return fmt.Errorf("%s, but not Slack's \"ok\": check the address", httpstatus.Text(status))
			}
			return errors.New(httpstatus.Text(status))
		},
	}.at(url, newTransport())
}

// Webhook returns a notifier that posts the [Message] as JSON, with its sentence
// as "text", and takes any 2xx as success. Otherwise it is like [Slack].
func Webhook(url string) (Notifier, error) { return jsonHook().at(url, newTransport()) }

func jsonHook() hook {
	return hook{
		name: "webhook",
		payload: func(m Message) any {
			return struct {
				Text string `json:"text"`
				Message
			}{m.String(), m}
		},
		refusal: func(status int, _ string) error {
			if status/100 == 2 {
				return nil
			}
			return errors.New(httpstatus.Text(status))
		},
	}
}

// hook is a service that takes a message as a POST of JSON.
type hook struct {
	name    string
	payload func(Message) any
	refusal func(status int, body string) error
}

func (h hook) at(address string, transport http.RoundTripper) (Notifier, error) {
	u, err := parseURL(address)
	if err != nil {
		return nil, fmt.Errorf("the %s's URL %w", h.name, err)
	}
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var throttled atomic.Pointer[throttle]
	return func(ctx context.Context, m Message) error {
		if t := throttled.Load(); t != nil && time.Now().Before(t.until) {
			return t.snooze()
		}
		body, err := json.Marshal(h.payload(m))
		if err != nil {
			return retrypolicy.Permanent(err)
		}
		req := &http.Request{
			Method: http.MethodPost, URL: u, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
			Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {userAgent}},
		}
		resp, err := client.Do(req.WithContext(ctx))
		if err != nil {
			// With some services the host's name is the secret, and TLS errors hold it.
			cause := strings.ReplaceAll(networkError(ctx, err, messageTimeout).Error(), u.Hostname(), "its host")
			return fmt.Errorf("%s: %s", h.name, cause)
		}
		defer resp.Body.Close()
		err = h.judge(ctx, resp)
		if resp.StatusCode != http.StatusTooManyRequests {
			return err
		}
		wait, _ := retryafter.Of(resp.Header)
		t := &throttle{reason: err.Error(), until: time.Now().Add(min(max(wait, time.Second), messageMaxWait))}
		throttled.Store(t)
		return t.snooze()
	}, nil
}

// throttle is an answer of 429. It applies to all messages for that webhook.
type throttle struct {
	reason string
	until  time.Time
}

func (t *throttle) snooze() error {
	wait := time.Until(t.until)
	return retrypolicy.After(&causedError{t.reason, []error{durable.Snooze(wait)}}, wait)
}

func (h hook) judge(ctx context.Context, resp *http.Response) error {
	outcome := httpjob.Outcome(resp)
	body, unread := io.ReadAll(io.LimitReader(resp.Body, 256))
	err := h.refusal(resp.StatusCode, strings.TrimSpace(string(body)))
	switch {
	case err == nil:
		return nil
	case unread != nil && resp.StatusCode/100 == 2:
		err = networkError(ctx, unread, messageTimeout)
	case outcome == nil || retrypolicy.IsPermanent(outcome):
		err = retrypolicy.Permanent(err)
	}
	return askedWait(fmt.Errorf("%s: %w", h.name, err), resp, messageMaxWait)
}
