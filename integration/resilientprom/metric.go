package resilientprom

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/resilient/resilient/command"
)

// number is one reading of a counter or a gauge.
type number struct {
	desc      *prometheus.Desc
	labels    []*dto.LabelPair
	value     float64
	isCounter bool
}

func (n *number) Desc() *prometheus.Desc { return n.desc }

func (n *number) Write(out *dto.Metric) error {
	out.Label = n.labels
	if n.isCounter {
		out.Counter = &dto.Counter{Value: &n.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &n.value}
	}
	return nil
}

// histogram is one reading of a command's latency.
type histogram struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  dto.Histogram
}

type bucket struct {
	dto.Bucket
	bound float64
	count uint64
}

// newHistogram keeps, for each wanted bound, the first of h's that is no less.
func newHistogram(desc *prometheus.Desc, labels []*dto.LabelPair, h *command.Histogram, wanted []time.Duration) *histogram {
	storage, kept := make([]bucket, len(wanted)), make([]*dto.Bucket, 0, len(wanted))
	for bound, count := range h.Cumulative() {
		if len(wanted) == 0 {
			break
		}
		if wanted[0] > bound {
			continue
		}
		b := &storage[len(kept)]
		b.bound, b.count = bound.Seconds(), count
		b.UpperBound, b.CumulativeCount = &b.bound, &b.count
		kept = append(kept, &b.Bucket)
		for len(wanted) > 0 && wanted[0] <= bound {
			wanted = wanted[1:]
		}
	}
	return &histogram{desc, labels, dto.Histogram{SampleCount: new(h.Count()), SampleSum: new(h.Seconds()), Bucket: kept}}
}

func (h *histogram) Desc() *prometheus.Desc { return h.desc }

func (h *histogram) Write(out *dto.Metric) error {
	out.Label, out.Histogram = h.labels, &h.value
	return nil
}
