package resilientredis

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var errEscape = errors.New("the URL is malformed: write redis://user:password@host:port, and percent-encode any of / ? # @ % & in a password")

// open makes the kind of client that the URL asks for. The address names the
// server and holds no secret.
func open(rawURL, password string) (_ redis.UniversalClient, address string, _ error) {
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, "", err
	}
	query := u.Query()
	cluster, err := strconv.ParseBool(cmp.Or(query.Get("cluster"), strconv.FormatBool(query.Has("addr"))))
	if err != nil {
		return nil, "", errors.New("the URL's option cluster must be true or false")
	}
	query.Del("cluster")
	u.RawQuery = query.Encode()

	var client redis.UniversalClient
	switch {
	case query.Has("master_name"):
		client, err = openSentinel(u.String(), password)
	case cluster && strings.Trim(u.Path, "/0") != "":
		err = errors.New("a Cluster has only database 0")
	case cluster:
		client, err = openCluster(u.String(), password)
	default:
		client, err = openNode(u.String(), password)
	}
	switch {
	case err != nil && strings.Contains(u.RawQuery, "password="): // the error may quote the part after an &
		return nil, "", errors.New("the URL has an unknown option or a bad value: if the password has an &, percent-encode it")
	case err != nil:
		return nil, "", fmt.Errorf("the URL is not valid: %.200s", strings.TrimPrefix(err.Error(), "redis: "))
	}
	return client, cmp.Or(u.Host, u.Path), nil
}

// parseURL quotes nothing: in a malformed URL, any part may be the password.
func parseURL(rawURL string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(rawURL)), "://")
	switch {
	case scheme != "redis" && scheme != "rediss" && scheme != "unix":
		return nil, errors.New("the URL must begin with redis://, rediss:// or unix://")
	case err != nil || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@"):
		return nil, errEscape
	case scheme != "unix" && u.Hostname() == "":
		return nil, errors.New("the URL has no host: write redis://host:port")
	case strings.Contains(u.Host, ","):
		return nil, errors.New("the URL has a list of hosts: write redis://host1:port?addr=host2:port&addr=host3:port")
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errEscape
	}
	return u, nil
}

func openNode(rawURL, password string) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
	return redis.NewClient(o), nil
}

func openSentinel(rawURL, password string) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(rawURL)
	if err != nil {
		return nil, err
	}
	if o.MasterName == "" || o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly {
		return nil, errors.New("give master_name a value, and no option that routes commands to replicas")
	}
	o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
	return redis.NewFailoverClient(o), nil
}

func openCluster(rawURL, password string) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Password, o.ContextTimeoutEnabled = cmp.Or(password, o.Password), true
	return redis.NewClusterClient(o), nil
}
