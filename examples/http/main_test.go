package main

func Example() {
	main()
	// Output:
	// GET /prices: 200 OK, attempt 2
	// POST /orders: 502 Bad Gateway, attempt 1
	// POST /refunds: 200 OK, attempt 2
}
