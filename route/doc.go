// Package route remembers how long each kind of call to a dependency has taken.
//
// A route is a kind of call, such as an HTTP method with the shape of a path. Its
// [History] is what a time limit of auto and the racing of overdue calls go by. A
// [Table] has a History for each route, in bounded memory.
//
// Commands keep their own. You need this package only to compose layers by hand. All
// its times are readings of one monotonic clock, such as time.Since(start).
package route
