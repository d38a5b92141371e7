package repeat

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests only compare text: they connect to nothing.

func TestAllowListMatching(t *testing.T) {
	list, err := parseAllowList([]string{"API.example.com", " *.svc.example:8443", "https://secure.example/", "[::1]:81"})
	require.NoError(t, err)
	for raw, want := range map[string]bool{
		"http://api.example.com/x":                 true,
		"https://u:p@Api.Example.com.:443":         true,
		"http://api.example.com:443":               false,
		"http://api.example.com:8080":              false,
		"http://api.example.com.other.example":     false,
		"http://api.example.com@other.example":     false,
		"http://other.example/api.example.com":     false,
		"http://x.api.example.com":                 false,
		"http://ap\u0130.example.com":              false,
		"https://a.b.svc.example:8443":             true,
		"https://a.svc.example":                    false,
		"https://svc.example:8443":                 false,
		"https://notsvc.example:8443":              false,
		"https://[::1%25zone.svc.example]:8443":    false,
		"https://secure.example":                   true,
		"http://secure.example":                    false,
		"http://[0:0:0:0:0:0:0:1]:81":              true,
		"http://[::1]:82":                          false,
		"http://other.example#@api.example.com":    false,
		"http://other.example?x=//api.example.com": false,
	} {
		u, err := url.Parse(raw)
		require.NoError(t, err)
		assert.Equal(t, want, list.check(u) == nil, raw)
	}
	for _, entry := range []string{"", "*", "*.", "a.*.example", "example/path", "u:hunter2@example", "example?hunter2", "ftp://example", "example:http", "10.0.0.0/8", "bücher.example"} {
		_, err := parseAllowList([]string{"example", entry})
		require.ErrorContains(t, err, "entry 2 of the allow-list", entry)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestALookUpErrorDoesNotNameTheHost(t *testing.T) {
	err := &url.Error{Op: "Post", URL: "https://hunter2.example", Err: &net.OpError{Op: "dial", Err: &net.DNSError{Name: "hunter2.example", Err: "no such host"}}}
	assert.EqualError(t, networkError(context.Background(), err, 0), "looking up the host: no such host")
}

type pieces struct {
	io.Reader
	random *rand.Rand
}

func (p pieces) Read(b []byte) (int, error) { return p.Reader.Read(b[:1+p.random.IntN(len(b))]) }

func TestTextIsFoundWhereverTheReadsEnd(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("aab")
	for offset := 32<<10 - 8; offset < 32<<10+16; offset++ {
		for range 10 {
			body := strings.Repeat("a", offset)
			assert.NoError(t, find(pieces{strings.NewReader(body + "aabaa"), random}, text))
			assert.ErrorIs(t, find(pieces{strings.NewReader(body + "cab"), random}, text), io.EOF)
		}
	}
	long := bytes.Repeat([]byte("ab"), 50_000)
	assert.NoError(t, find(pieces{bytes.NewReader(append(make([]byte, 200_001), long...)), random}, long))
}
