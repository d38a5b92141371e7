package resilientgrpc

import (
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"

	"github.com/resilient/resilient/internal/httpx"
	"github.com/resilient/resilient/internal/request"
)

// This file has what a call tells its command: see [request.Request].

var _, _ request.Request = (*unaryCall)(nil), (*clientStream)(nil)

// seed keeps a hash from telling what was hashed.
var seed = maphash.MakeSeed()

// Route implements request.Request. Each method is a route, also where methods
// share a command.
func (r *rpc) Route() uint64 { return r.route }

// Traits implements request.Request. The wait for a connection is no part of a
// method's latency, and a second run would only wait beside the first.
func (u *unaryCall) Traits() (traits request.Traits) {
	if u.readOnly {
		traits |= request.Read
	}
	if u.idempotent && u.unconnected() {
		traits |= request.Lasting
	}
	return traits
}

// Traits implements request.Request.
func (s *clientStream) Traits() request.Traits {
	if s.readOnly {
		return request.Read | request.Lasting
	}
	return request.Lasting
}

func (r *rpc) unconnected() bool { return r.cc != nil && r.cc.GetState() != connectivity.Ready }

// Pace implements request.Request. Calls share a pace only if they have the same
// connection, which may have credentials of its own, and show the same credentials.
// They also need the same method, since ResourceExhausted may mean a full disk.
func (r *rpc) Pace() string {
	var h maphash.Hash
	h.SetSeed(seed)
	fmt.Fprintln(&h, r.link.number, r.method)
	md, _ := metadata.FromOutgoingContext(r.caller)
	for _, key := range slices.Sorted(maps.Keys(md)) {
		if httpx.NamesCaller(key) {
			fmt.Fprintf(&h, "%q%q", key, md[key])
		}
	}
	for _, o := range r.opts {
		o, ok := o.(grpc.PerRPCCredsCallOption)
		switch {
		case ok && reflect.ValueOf(o.Creds).Kind() == reflect.Pointer: // what it points to may be changing
			fmt.Fprintf(&h, "%p", o.Creds)
		case ok:
			fmt.Fprintf(&h, "%#v", o.Creds)
		}
	}
	return strconv.FormatUint(h.Sum64(), 36)
}
