package main

func Example() {
	main()
	// Output:
	// add tea: true
	// add coffee: true
	// add tea: false
	// product 42 is missing: true
	// 2 products:
	// coffee
	// tea
	// 6 calls, 0 failures
}
