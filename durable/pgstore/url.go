package pgstore

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

const hostAndPort = `(?:\[[^\]@]*\]|[^:@/?#,]*)(?::\d*)?`

// urlParts matches the scheme, the user, the rest up to the query, and the query.
// It allows an @ only at the end of the credentials, and only digits as a port.
// Otherwise a password with an unescaped sign, or without a host after it, would be
// taken for a part of the address, and shown.
var urlParts = regexp.MustCompile(`^(postgres(?:ql)?://)(?:([^:@/?#]*)(?::[^@/?#]*)?@)?` +
	`(` + hostAndPort + `(?:,` + hostAndPort + `)*(?:/[^@?#]*)?)(?:\?([^@#]*))?$`)

// parseURL also returns the URL without its passwords. No error quotes them.
func parseURL(raw string) (*pgxpool.Config, string, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(raw))
	if parts == nil {
		return nil, "", errors.New("the URL is not valid: write postgres://user:password@host:port/database with a number as the port, and percent-encode any other @ / ? # or %, as in %40 for @")
	}
	name := parts[1]
	if parts[2] != "" {
		name += parts[2] + "@"
	}
	name += parts[3]
	// What follows a password without an = may be the rest of that password.
	parameters := slices.DeleteFunc(strings.Split(parts[4], "&"), func(parameter string) bool {
		key, _, ok := strings.Cut(parameter, "=")
		return !ok || strings.Contains(strings.ToLower(key), "password")
	})
	if len(parameters) > 0 {
		name += "?" + strings.Join(parameters, "&")
	}
	if _, err := pgxpool.ParseConfig(name); err != nil && !strings.Contains(parts[4], "sslpassword=") {
		return nil, "", fmt.Errorf("the URL is not valid: %w", err)
	}
	config, err := pgxpool.ParseConfig(parts[0])
	if err != nil {
		return nil, "", fmt.Errorf("the URL %s is not valid: check its parameters, and percent-encode the signs in its password, as in %%25 for %%", name)
	}
	return config, name, nil
}
