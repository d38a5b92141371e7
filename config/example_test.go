package config_test

import (
	"fmt"
	"log"

	"github.com/resilient/resilient/config"
)

func ExampleParseValues() {
	values, err := config.ParseValues(map[string]string{"Circuit.Failure-Rate": "30%", "retry.enabled": "on"})
	if err != nil {
		log.Fatal(err)
	}
	s := config.Default()
	values.ApplyTo(&s)
	fmt.Println(s.Circuit.FailureRate, s.Retry.Enabled)
	// Output: 0.3 true
}
