// Package timeout bounds how long a caller waits for a function, even one that
// ignores its context.
//
// The function runs on a goroutine of its own. At the limit its context ends;
// after a short grace the caller gets [ErrExceeded] and the function is left
// behind. Its context acts like one from [context.WithDeadline] and ends when
// the attempt does, so a result that is used afterwards, such as a response
// body or sql.Rows, is made under [Keep].
//
// The limit is a number or [AutoLimit], and [WithLimit] gives one call its own.
package timeout
