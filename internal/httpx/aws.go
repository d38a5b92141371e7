package httpx

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// awsThrottling are the types of error that the AWS SDKs take for throttling.
var awsThrottling = []string{
	"BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
	"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled", "RequestThrottledException",
	"SlowDown", "ThrottledException", "Throttling", "ThrottlingException", "TooManyRequestsException",
	"TransactionInProgressException",
}

// awsErrorBytes is how far into a body the type of an error is looked for.
const awsErrorBytes = 4 << 10

// awsErrorType finds the type in an error of JSON or XML.
var awsErrorType = regexp.MustCompile(`(?:"__type"\s*:\s*"|<Code>)([^"<]*)`)

// awsThrottles reports whether resp is an error of AWS whose type is one of throttling.
func awsThrottles(resp *http.Response) bool {
	h := resp.Header
	named, legacy := h.Get("X-Amzn-Errortype"), h.Get("X-Amzn-Query-Error")
	fromAWS := h.Get("X-Amzn-Requestid") != "" || h.Get("X-Amz-Request-Id") != "" ||
		strings.HasPrefix(h.Get("Content-Type"), "application/x-amz-json")
	if named == "" && fromAWS && resp.Body != nil {
		if match := awsErrorType.FindSubmatch(peek(resp)); match != nil {
			named = string(match[1])
		}
	}
	return isAWSThrottling(named) || isAWSThrottling(legacy)
}

// isAWSThrottling takes a type such as "aws.sqs#RequestThrottled", "Throttling;Sender"
// or "ThrottlingException:http://internal.amazon.com/".
func isAWSThrottling(name string) bool {
	if end := strings.IndexAny(name, ":;"); end >= 0 {
		name = name[:end]
	}
	return slices.Contains(awsThrottling, name[strings.IndexByte(name, '#')+1:])
}

// peeked is a body whose start has been read, and is given again.
type peeked struct {
	io.ReadCloser
	start  []byte
	unread bytes.Reader
	err    error // which ended the reading of start
}

// peek returns the start of resp's body, and leaves the body whole.
func peek(resp *http.Response) []byte {
	p, ok := resp.Body.(*peeked)
	if !ok {
		p = &peeked{ReadCloser: resp.Body}
		p.start, p.err = io.ReadAll(io.LimitReader(resp.Body, awsErrorBytes))
		p.unread.Reset(p.start)
		resp.Body = p
	}
	return p.start
}

func (p *peeked) Read(to []byte) (int, error) {
	switch {
	case p.unread.Len() > 0:
		return p.unread.Read(to)
	case p.err != nil:
		return 0, p.err
	}
	return p.ReadCloser.Read(to)
}
