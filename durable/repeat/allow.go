package repeat

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// allowList holds the hosts that may be called. An empty one allows all.
type allowList []allowed

// allowed is one entry of the allow-list. An empty scheme matches both http and
// https, and an empty port means the scheme's default port.
type allowed struct {
	Scheme     string `json:"scheme,omitempty"`
	Host       string `json:"host"`
	Port       string `json:"port,omitempty"`
	Subdomains bool   `json:"subdomains,omitempty"`
}

func parseAllowList(entries []string) (list allowList, _ error) {
	for i, entry := range entries {
		a, ok := parseAllowed(strings.TrimSpace(entry))
		if !ok {
			return nil, fmt.Errorf("entry %d of the allow-list is not valid: write host, host:port, *.domain or https://host, in ASCII and with no path", i+1)
		}
		list = append(list, a)
	}
	return list, nil
}

func parseAllowed(entry string) (a allowed, ok bool) {
	if scheme, rest, found := strings.Cut(entry, "://"); found {
		a.Scheme, entry = strings.ToLower(scheme), strings.TrimSuffix(rest, "/")
	}
	entry, a.Subdomains = strings.CutPrefix(entry, "*.")
	u, err := parseURL(cmp.Or(a.Scheme, "http") + "://" + entry)
	if err != nil || u.Host != entry {
		return a, false
	}
	a.Host, a.Port = canonicalHost(u), u.Port()
	return a, a.Host != ""
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// canonicalHost returns u's host in the form in which hosts are compared. It returns
// "" for a host that the dialer might read differently: one that is not ASCII, or
// an address with a zone.
func canonicalHost(u *url.URL) string {
	if address, err := netip.ParseAddr(u.Hostname()); err == nil && address.Zone() == "" {
		return address.String()
	}
	if name := strings.TrimSuffix(u.Hostname(), "."); hostName.MatchString(name) {
		return strings.ToLower(name)
	}
	return ""
}

func (a allowed) matches(u *url.URL) bool {
	host := canonicalHost(u)
	return (a.Scheme == "" || a.Scheme == u.Scheme) &&
		portOf(u) == cmp.Or(a.Port, defaultPort(u.Scheme)) &&
		(a.Subdomains && strings.HasSuffix(host, "."+a.Host) || !a.Subdomains && host == a.Host)
}

func (l allowList) check(u *url.URL) error {
	if len(l) == 0 || slices.ContainsFunc(l, func(a allowed) bool { return a.matches(u) }) {
		return nil
	}
	return fmt.Errorf("%+.200q is %w", u.Scheme+"://"+u.Host, ErrNotAllowed)
}

// checkCall checks the URL of a call. A call with no valid URL passes, because it
// requests nothing.
func (l allowList) checkCall(c Call) error {
	if u, err := parseURL(c.URL); err == nil {
		return l.check(u)
	}
	return nil
}
