// Package sdktest runs real SDKs over a bare HTTP client and over ours, against
// local servers. It is a module of its own, so that the SDKs reach no user.
//
// The long cases run in virtual time, with real net/http clients and servers on
// connections in memory. With -v each prints its figures.
package sdktest
