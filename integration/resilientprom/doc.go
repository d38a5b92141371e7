// Package resilientprom exports a registry's statistics to Prometheus.
//
//	prometheus.MustRegister(resilientprom.NewCollector(reg))
//
// The collector reads the statistics when it is scraped. It adds nothing to a
// call, loses no count, and covers commands that are made later. Its labels are
// the names of commands and groups and a few fixed words: never a partition, a
// key or an error.
package resilientprom
