package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	exampleAddress = "such as http://localhost:8080/admin"
	lookupTimeout  = 3 * time.Second
)

// address is where one process, or each process of a DNS record, serves its admin handler.
type address struct {
	url  *url.URL
	name string // without the scheme and any password
}

// parseAddress quotes nothing in its error, since the text may hold a password.
func parseAddress(text string) (address, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, ":") {
		text = "localhost" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return address{}, errors.New("the address is not an HTTP URL: use one " + exampleAddress)
	}
	u.RawQuery, u.Fragment = "", "" // as copied from a browser that shows the dashboard
	return address{u, u.Host + strings.TrimRight(u.EscapedPath(), "/")}, nil
}

// target is one process. If ip is valid it is dialed in place of the URL's host,
// which still goes into the Host header and is what a certificate must name.
type target struct {
	address
	ip netip.Addr
}

// targets returns the processes that a stands for just now.
func (a address) targets(ctx context.Context, c *Config) ([]target, error) {
	if !a.isRecord(c.Transport) {
		return []target{{address: a}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := cmp.Or(c.Resolver, net.DefaultResolver).LookupNetIP(ctx, "ip", a.url.Hostname())
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", a.name, err)
	}
	var v4, v6 []target
	for _, ip := range ips {
		ip = ip.Unmap()
		t := target{address{a.url, fmt.Sprintf("%s (%s)", a.name, ip)}, ip}
		if ip.Is4() {
			v4 = append(v4, t)
		} else {
			v6 = append(v6, t)
		}
	}
	// A process that has an address of each family must count once.
	switch {
	case len(v4) == 1 && len(v6) == 1: // the dialer tries both
		return []target{{address: a}}, nil
	case len(v6) > len(v4):
		return v6, nil
	}
	return v4, nil
}

// isRecord reports whether the host is a name to look up here. Behind a proxy it is the proxy's to look up.
func (a address) isRecord(transport *http.Transport) bool {
	if transport.Proxy != nil {
		if proxy, _ := transport.Proxy(&http.Request{URL: a.url}); proxy != nil {
			return false
		}
	}
	_, err := netip.ParseAddr(a.url.Hostname())
	return err != nil && !strings.EqualFold(a.url.Hostname(), "localhost")
}

// transport returns one whose connections all go to t.
func (t target) transport(c *Config) *http.Transport {
	transport := c.Transport.Clone()
	transport.MaxIdleConnsPerHost = 4 // a page makes several requests at once
	dial := transport.DialContext
	if dial == nil {
		dial = (&net.Dialer{Resolver: c.Resolver, Timeout: requestTimeout}).DialContext
	}
	transport.DialContext = func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		if _, port, err := net.SplitHostPort(hostPort); err == nil && t.ip.IsValid() {
			hostPort = net.JoinHostPort(t.ip.String(), port)
		}
		return dial(ctx, network, hostPort)
	}
	return transport
}
