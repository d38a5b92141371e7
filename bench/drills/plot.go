package main

import (
	"errors"
	"image/color"
	"os"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// palette can be told apart with any kind of colour vision. We come first.
var palette = []color.RGBA{{0, 114, 178, 255}, {120, 120, 120, 255}, {230, 159, 0, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}}

func newPlot(title, x string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text = title, x
	return p
}

func style(i int) draw.LineStyle {
	return draw.LineStyle{Color: palette[i], Width: vg.Points(max(2.5-1.5*float64(i), 1))}
}

// overTime draws successes and their p99 through the runs.
func overTime(runs []*run) []*plot.Plot {
	step := runs[0].span / 40
	rates, tails := newPlot("successes a second", "seconds"), newPlot("p99 of successes, ms", "seconds")
	tails.Y.Scale, tails.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	for i, r := range slices.Backward(runs) {
		var rate, tail plotter.XYs
		for at := time.Duration(0); at+step <= r.span; at += step {
			took, x := r.successes(at, at+step), (at + step/2).Seconds()
			if rate = append(rate, plotter.XY{X: x, Y: took.perSecond(step)}); len(took) > 0 {
				tail = append(tail, plotter.XY{X: x, Y: 1000 * took.quantile(0.99).Seconds()})
			}
		}
		rates.Add(&plotter.Line{XYs: rate, LineStyle: style(i)})
		if len(tail) > 0 {
			tails.Add(&plotter.Line{XYs: tail, LineStyle: style(i)})
		}
	}
	if rates.Y.Max <= 0 {
		return nil
	}
	rates.Y.Min, tails.Y.Min, tails.Y.Max = 0, 1, max(tails.Y.Max, 100)
	return []*plot.Plot{rates, tails}
}

// loads draws how many requests the dependency received from each contender.
func loads(runs []*run) (*plot.Plot, error) {
	p := newPlot("requests that reached the dependency", "")
	for i, r := range runs {
		bar, err := plotter.NewBarChart(plotter.Values{float64(r.received)}, vg.Points(20))
		if err != nil {
			return nil, err
		}
		bar.XMin, bar.Color = float64(i), palette[i]
		p.Add(bar)
	}
	p.HideX()
	return p, nil
}

// savePlot draws the panels and the load side by side, with a legend.
func savePlot(path string, runs []*run, panels []*plot.Plot) error {
	load, err := loads(runs)
	if err != nil {
		return err
	}
	legend := plot.New()
	legend.HideAxes()
	legend.Legend.Left, legend.Legend.Top = true, true
	for i, r := range runs {
		legend.Legend.Add(r.name, &plotter.Line{LineStyle: style(i)})
	}
	panels = append(panels, load, legend)
	image := vgimg.New(vg.Points(220*float64(len(panels))), vg.Points(170))
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: vg.Points(10), PadTop: vg.Points(4), PadLeft: vg.Points(4)}
	for i, p := range panels {
		p.Draw(tiles.At(draw.New(image), i, 0))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(file)
	return errors.Join(err, file.Close())
}
