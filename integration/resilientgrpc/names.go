package resilientgrpc

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// unnamed is the group of calls that have neither a name nor a target.
const unnamed = "grpc"

func isHealthCheck(method string) bool { return strings.HasPrefix(method, "/grpc.health.v1.Health/") }

func fullName(method string) string { return "/" + strings.TrimPrefix(method, "/") }

func targetOf(cc *grpc.ClientConn) string {
	if cc == nil {
		return ""
	}
	return cc.Target()
}

// userinfo matches "user@" in a target's authority, and "user:password@" at the
// start of any part of it.
var userinfo = regexp.MustCompile(`^([^/]*://)[^/]*@|(^|/)[^/]*:[^/]+@`)

// public returns target without the credentials and query that some resolvers and dialers take.
func public(target string) string {
	target, _, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "unix") { // a path, in which "@" means nothing
		return target
	}
	return userinfo.ReplaceAllString(target, "$1$2")
}

func listed(patterns []string, method string) bool {
	service := method[:strings.LastIndexByte(method, '/')+1]
	return slices.Contains(patterns, method) || slices.Contains(patterns, service+"*")
}

// declaredSafety returns what the idempotency level in the method's descriptor says.
func declaredSafety(method string) safety {
	name := protoreflect.FullName(strings.ReplaceAll(method[1:], "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	descriptor, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return safety{}
	}
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	level := options.GetIdempotencyLevel()
	return safety{
		readOnly:   level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS,
		idempotent: level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN,
	}
}
