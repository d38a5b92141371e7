package resilienthttp

import (
	"net/http"
	"strconv"
	"strings"
)

// sdkRetry is what a request's headers say of the retries of the SDK that made it.
type sdkRetry struct {
	again bool // this request is a retry
	more  bool // the SDK will retry if it fails
}

// sdkRetries reads "Amz-Sdk-Request: attempt=1; max=3" of the AWS SDKs, and
// "X-Stainless-Retry-Count: 0" of those of OpenAI, Anthropic and others.
func sdkRetries(header http.Header) (says sdkRetry) {
	if count := header["X-Stainless-Retry-Count"]; len(count) > 0 {
		n, _ := strconv.Atoi(count[0])
		says.again = n > 0
	}
	for _, value := range header["Amz-Sdk-Request"] {
		for pair := range strings.SplitSeq(value, ";") {
			name, number, _ := strings.Cut(strings.TrimSpace(pair), "=")
			if name == "attempt" || name == "max" {
				n, _ := strconv.Atoi(number)
				says.again = says.again || name == "attempt" && n > 1
				says.more = says.more || name == "max" && n > 1
			}
		}
	}
	return says
}

// mayBeSDKsRetry reports whether an SDK may have sent this request before. The retries
// of Stripe's SDK look just like its first requests.
func mayBeSDKsRetry(header http.Header) bool {
	return sdkRetries(header).again || firstValue(header, "X-Stripe-Client-User-Agent") != ""
}
