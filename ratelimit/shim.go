package ratelimit

// Temporary names.
var (
	TimeFor   = timeToGain
	Limited   = limitedFor
	TooCostly = tooCostly
	Patience  = patienceOf
)
