package main

func Example() {
	main()
	// Output:
	// read: OK, attempt 2
	// write: Unavailable, attempt 1
	// write: Unavailable, circuit open: true
}
