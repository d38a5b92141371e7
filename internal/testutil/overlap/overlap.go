// Package overlap is for packages whose tests spend their time waiting for servers.
package overlap

import (
	"flag"
	"runtime"
	"strconv"
)

// Tests lets more parallel tests run at once than the machine has cores. Call it
// first in TestMain. The flag -parallel still wins.
func Tests() {
	const least = 6
	if err := flag.Set("test.parallel", strconv.Itoa(max(least, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}
