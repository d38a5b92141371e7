package main

func Example() {
	main()
	// Output:
	// read: OK, attempt 2
	// write: Unavailable, attempt 1
	// stream: OK, attempt 2
	// stream: Unavailable, cut off
	// write: Unavailable, circuit open: true
}
