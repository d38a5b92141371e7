package resilientgrpc

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/resolver"
)

// gRPC has no call that replaces a network connection, and the pings that would
// find a silent one make a server with the default policy hang up on quiet
// streams. But gRPC connects anew when a resolver changes an address's attributes,
// and lets the calls on the old connection finish. This file uses that.

// redialers has a redialer for each resolver that is in use.
type redialers struct{ all sync.Map } // from *redialer to its target

// redial makes the connections to target dial the server at address anew.
func (rs *redialers) redial(target, address string) {
	for r, own := range rs.all.Range {
		if own == target {
			r.(*redialer).redial(address)
			r.(*redialer).resolveAgain()
		}
	}
}

// wrap returns a builder like b whose resolvers have redialers.
func (rs *redialers) wrap(b resolver.Builder) resolver.Builder {
	wrapped := &builder{b, rs}
	if overrider, ok := b.(resolver.AuthorityOverrider); ok {
		return &authorityBuilder{wrapped, overrider}
	}
	return wrapped
}

type builder struct {
	resolver.Builder
	redialers *redialers
}

type authorityBuilder struct {
	*builder
	resolver.AuthorityOverrider
}

func (b *builder) Build(target resolver.Target, cc resolver.ClientConn, o resolver.BuildOptions) (resolver.Resolver, error) {
	r := &redialer{ClientConn: cc, owner: b.redialers, redials: map[string]int{}}
	inner, err := b.Builder.Build(target, r, o)
	if err != nil {
		return nil, err
	}
	r.Resolver = inner
	b.redialers.all.Store(r, target.String())
	return r, nil
}

// redialer stands between a resolver and gRPC. Until its first redial it changes nothing.
type redialer struct {
	resolver.Resolver
	resolver.ClientConn
	owner *redialers

	mu      sync.Mutex // keeps the updates in order
	state   resolver.State
	redials map[string]int // by address

	life   sync.Mutex // keeps a resolver from being asked once it is closed
	closed bool
}

type redialsKey struct{}

func (r *redialer) Close() {
	r.owner.all.Delete(r)
	r.life.Lock()
	r.closed = true
	r.life.Unlock()
	r.Resolver.Close()
}

// resolveAgain asks for the addresses, since a silent server may have moved. gRPC
// would ask only after a dial has failed, which takes 20 s if nothing answers.
func (r *redialer) resolveAgain() {
	r.life.Lock()
	defer r.life.Unlock()
	if !r.closed {
		r.ResolveNow(resolver.ResolveNowOptions{})
	}
}

func (r *redialer) UpdateState(s resolver.State) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = s
	if len(r.redials) == 0 {
		return r.ClientConn.UpdateState(s)
	}
	addresses := addressesOf(s)
	maps.DeleteFunc(r.redials, func(address string, _ int) bool { return !addresses[address] })
	return r.ClientConn.UpdateState(r.stamped())
}

// redial changes the attributes of address. If the resolver gave no such address,
// as when it gave host names, it changes those of all.
func (r *redialer) redial(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	addresses := addressesOf(r.state)
	if addresses[address] {
		addresses = map[string]bool{address: true}
	}
	for address := range addresses {
		r.redials[address]++
	}
	if len(addresses) > 0 {
		_ = r.ClientConn.UpdateState(r.stamped()) // the resolver has heard any objection to this state
	}
}

// stamped returns the latest state with the number of redials on each address
// that has had one. The lock is held.
func (r *redialer) stamped() resolver.State {
	stamp := func(addresses []resolver.Address) []resolver.Address {
		addresses = slices.Clone(addresses)
		for i, a := range addresses {
			if n := r.redials[a.Addr]; n > 0 {
				addresses[i].Attributes = a.Attributes.WithValue(redialsKey{}, n)
			}
		}
		return addresses
	}
	s := r.state
	s.Addresses, s.Endpoints = stamp(s.Addresses), slices.Clone(s.Endpoints)
	for i := range s.Endpoints {
		s.Endpoints[i].Addresses = stamp(s.Endpoints[i].Addresses)
	}
	return s
}

func addressesOf(s resolver.State) map[string]bool {
	all := map[string]bool{}
	for _, endpoint := range append(slices.Clip(s.Endpoints), resolver.Endpoint{Addresses: s.Addresses}) {
		for _, a := range endpoint.Addresses {
			all[a.Addr] = true
		}
	}
	return all
}
