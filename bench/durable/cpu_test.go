package durable

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// cpuTicks returns the CPU time of a process and of all that it has started, in
// hundredths of a second. It returns zeros where there is no /proc.
func cpuTicks(process string) (own, descendants int) {
	stat, _ := os.ReadFile("/proc/" + process + "/stat")
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(afterName)
	if len(fields) < 15 {
		return 0, 0
	}
	var ticks [4]int // user and system time, of the process and of its children that have ended
	for i := range ticks {
		ticks[i], _ = strconv.Atoi(fields[11+i])
	}
	own, descendants = ticks[0]+ticks[1], ticks[2]+ticks[3]
	lists, _ := filepath.Glob("/proc/" + process + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			its, below := cpuTicks(child)
			descendants += its + below
		}
	}
	return own, descendants
}

// meterCPU returns a function that reports the CPU time for each job since the call,
// of this process and of its servers. Other load changes it less than it does a rate.
func meterCPU(b *testing.B) (report func(jobs int64)) {
	ownBefore, serversBefore := cpuTicks("self")
	return func(jobs int64) {
		if own, servers := cpuTicks("self"); own > 0 {
			b.ReportMetric(1e4*float64(own-ownBefore)/float64(jobs), "own-µs/job")
			b.ReportMetric(1e4*float64(servers-serversBefore)/float64(jobs), "server-µs/job")
		}
	}
}
