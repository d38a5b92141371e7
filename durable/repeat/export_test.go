package repeat

import "net/http"

// WebhookThrough is [Webhook] with another transport, for tests in fake time.
func WebhookThrough(url string, transport http.RoundTripper) (Notifier, error) {
	return jsonHook().at(url, transport)
}
