package human_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/human"
)

func TestNumbersReadAsInASentence(t *testing.T) {
	assert.Equal(t, []string{"1 call", "17 calls", "0%", "0.4%", "60%", "0.2 ms", "10 ms", "38 ms", "2 s", "2.3 s"}, []string{
		human.Count(1, "call"), human.Count(17, "call"), human.Percent(0), human.Percent(0.004), human.Percent(0.6),
		human.Duration(200 * time.Microsecond), human.Duration(9990 * time.Microsecond), human.Duration(38400 * time.Microsecond),
		human.Duration(2 * time.Second), human.Duration(2260 * time.Millisecond),
	})
}

func TestWhatRoundsToASecondIsOne(t *testing.T) {
	assert.Equal(t, "1 s", human.Duration(time.Second-time.Microsecond))
}
