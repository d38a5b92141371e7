package repeat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Call is one HTTP request, and the answer that counts as its success.
type Call struct {
	// URL is stored with the job. Its user, password and query are never shown.
	URL string `json:"url"`
	// Method defaults to GET, or to POST if there is a body.
	Method string `json:"method"`
	// Header is stored with the job, so it may not hold Authorization,
	// Proxy-Authorization or Cookie. An empty value leaves out a header that is
	// sent by default: User-Agent or Idempotency-Key. An Idempotency-Key given
	// here is sent as it is with every attempt.
	Header http.Header `json:"header,omitempty"`
	// SecretHeader maps a header's name to that of the environment variable with
	// its value, which is read for each attempt and never stored. A process that
	// lacks the variable leaves the job to others.
	SecretHeader map[string]string `json:"secret_header,omitempty"`
	// Body is stored with the job.
	Body []byte `json:"body,omitempty"`
	// Status lists the statuses that count, as in "200,404" or "2xx,3xx". A
	// redirect that is listed is not followed. Default "2xx".
	Status string `json:"status"`
	// Text, if given, must also occur in the answer's body.
	Text string `json:"text,omitempty"`
}

// String returns the method and the URL, without user, password, query or fragment.
func (c Call) String() string {
	u, err := parseURL(c.URL)
	if err != nil {
		return "an invalid request"
	}
	shown := u.Scheme + "://" + u.Host + u.EscapedPath()
	if u.RawQuery != "" {
		shown += "?..."
	}
	return c.normalized().Method + " " + shown
}

func (c Call) normalized() Call {
	header, secret := c.Header, c.SecretHeader
	c.Header, c.SecretHeader = nil, nil
	if len(header) > 0 {
		c.Header = http.Header{}
		for _, name := range slices.Sorted(maps.Keys(header)) {
			key := http.CanonicalHeaderKey(name)
			c.Header[key] = append(c.Header[key], header[name]...)
		}
	}
	if len(secret) > 0 {
		c.SecretHeader = map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(secret)) {
			c.SecretHeader[http.CanonicalHeaderKey(name)] = secret[name]
		}
	}
	method := http.MethodPost
	if len(c.Body) == 0 {
		c.Body, method = nil, http.MethodGet
	}
	c.URL = strings.TrimSpace(c.URL)
	if c.URL != "" {
		c.Method = cmp.Or(strings.ToUpper(c.Method), method)
		c.Status = cmp.Or(strings.ToLower(strings.ReplaceAll(c.Status, " ", "")), "2xx")
	}
	return c
}

var (
	statusList   = regexp.MustCompile(`^[2-5](\d\d|xx)(,[2-5](\d\d|xx))*$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

	// A method or a header's name is a token, and a header's value holds no
	// control character but the tab (RFC 9110, sections 5.6.2 and 5.5).
	token            = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	controlCharacter = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)

	errHeaderName = errors.New("a header's name is not valid: use letters, digits and hyphens")
)

func (c Call) validate() error {
	if _, err := parseURL(c.URL); err != nil {
		return fmt.Errorf("the URL %w", err)
	}
	switch {
	case !token.MatchString(c.Method):
		return errors.New("the method is not valid: use one word, such as GET or POST")
	case !statusList.MatchString(c.Status):
		return errors.New("the expected status is not valid: list statuses from 200 to 599, as in 200,404 or 2xx,3xx")
	case !utf8.ValidString(c.Text):
		return errors.New("the expected text is not UTF-8: give a part of it that is")
	case c.Text != "" && c.Method == http.MethodHead:
		return errors.New("the answer to HEAD has no body in which to find the expected text: use GET")
	}
	for name, values := range c.Header {
		switch {
		case !token.MatchString(name):
			return errHeaderName
		case name == "Authorization" || name == "Proxy-Authorization" || name == "Cookie":
			return fmt.Errorf("the header %s would be stored with the job: give it as a secret header, by the name of an environment variable", name)
		case controlCharacter.MatchString(strings.Join(values, "")):
			return fmt.Errorf("the value of the header %s holds a line break or another control character", name)
		case !utf8.ValidString(strings.Join(values, " ")):
			return fmt.Errorf("the value of the header %s is not UTF-8: encode it, or give it as a secret header", name)
		}
	}
	for name, variable := range c.SecretHeader {
		switch {
		case !token.MatchString(name):
			return errHeaderName
		case !variableName.MatchString(variable):
			return fmt.Errorf("the secret header %s needs the name of an environment variable, without $, and not its value", name)
		case c.Header[name] != nil:
			return fmt.Errorf("the header %s is given both plainly and as a secret", name)
		}
	}
	return nil
}

// expects reports whether status counts as a success.
func (c Call) expects(status int) bool {
	// Entries have three characters, so none is found across two of them.
	return strings.Contains(c.Status, strconv.Itoa(status)) || strings.Contains(c.Status, strconv.Itoa(status/100)+"xx")
}

// secrets reads the secret headers. Its error quotes the variable's name only if
// that is trusted: `$TOKEN` for `TOKEN` is a common slip, and puts the value there.
func (c Call) secrets(trusted bool) (http.Header, error) {
	header := http.Header{}
	for _, name := range slices.Sorted(maps.Keys(c.SecretHeader)) {
		variable := c.SecretHeader[name]
		value := strings.TrimSpace(os.Getenv(variable))
		switch {
		case value == "" && !trusted:
			return nil, fmt.Errorf("%w: the environment variable for the header %s is not set: export it, and give its name without $", ErrNotReady, name)
		case value == "":
			return nil, fmt.Errorf("%w: the environment variable %s, for the header %s, is not set", ErrNotReady, variable, name)
		case controlCharacter.MatchString(value):
			return nil, fmt.Errorf("%w: the environment variable %s, for the header %s, holds a line break or another control character", ErrNotReady, variable, name)
		}
		header.Set(name, value)
	}
	return header, nil
}

// parseURL's errors are predicates, as in "has no host". They quote nothing: in
// a URL that cannot be read, any part may be a password.
func parseURL(raw string) (*url.URL, error) {
	raw = strings.TrimSpace(raw)
	scheme, _, found := strings.Cut(strings.ToLower(raw), "://")
	switch {
	case raw == "":
		return nil, errors.New("is missing")
	case !found || scheme != "http" && scheme != "https":
		return nil, errors.New("must begin with http:// or https://")
	case !utf8.ValidString(raw) || strings.ContainsFunc(raw, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return nil, errors.New("holds a space or an invisible character: remove it, or write a space as %20")
	}
	u, err := url.Parse(raw)
	if err != nil {
		return nil, errors.New("cannot be read: check its host and port, and percent-encode any % and the special characters of a password")
	}
	if u.Hostname() == "" {
		return nil, errors.New("has no host")
	}
	if n, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || n == 0 || strings.HasSuffix(u.Host, ":") {
		return nil, errors.New("has a port that is not from 1 to 65535")
	}
	return u, nil
}

func portOf(u *url.URL) string { return cmp.Or(u.Port(), defaultPort(u.Scheme)) }

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}
