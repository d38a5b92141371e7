package main

func Example() {
	main()
	// Output:
	// Both are healthy.
	//   first: Tea is best when it is hot.
	// The first is throttled, so the refused prompt moves at once.
	//   second: Tea is best when it is hot.
	// Its wait has passed, and traffic returns.
	//   first: Tea is best when it is hot.
	// It stalls. This prompt may be sent twice, so it moves after 1 s.
	//   second: Tea is best when it is hot.
	// It dies in mid-answer. The caller has had a word, so nothing is sent again.
	//   first: Tea [unexpected EOF]
	// It is dead. A prompt that was never sent always moves.
	//   second: Tea is best when it is hot.
	// 6 calls: 5 succeeded, 1 failed. Attempts: 1 throttled, 1 timed out.
}
