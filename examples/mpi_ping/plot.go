package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

func plotFormat(file string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(file), "."))
}

// checkPlot runs before the measurements, so that they are not made in vain.
func checkPlot(file string, sizes []int) error {
	if !slices.Contains([]string{"png", "svg", "pdf"}, plotFormat(file)) {
		return fmt.Errorf("-plot %q: the name must end in .png, .svg or .pdf", file)
	}
	if slices.Max(sizes) == 0 {
		return errors.New("-plot needs a size above 0, since its axes are logarithmic")
	}
	return nil
}

// writePlot draws time and bandwidth side by side. A point is a size and its microseconds.
func writePlot(file, title string, points plotter.XYs) error {
	points = slices.DeleteFunc(points, func(p plotter.XY) bool { return p.X == 0 })
	slices.SortFunc(points, func(a, b plotter.XY) int { return int(a.X - b.X) })
	rates := slices.Clone(points)
	for i, p := range points {
		rates[i].Y = p.X / p.Y / 1000
	}
	times, err := panel(title, "time (µs)", points)
	if err != nil {
		return err
	}
	times.Y.Scale, times.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	times.Y.Min, times.Y.Max = math.Pow(10, math.Floor(math.Log10(times.Y.Min))), times.Y.Max*1.5
	bandwidth, err := panel(title, "bandwidth (GB/s)", rates)
	if err != nil {
		return err
	}
	bandwidth.Y.Min, bandwidth.Y.Max = 0, bandwidth.Y.Max*1.1
	bandwidth.Y.Tick.Marker = plot.TickerFunc(evenTicks)

	canvas, err := draw.NewFormattedCanvas(26*vg.Centimeter, 10*vg.Centimeter, plotFormat(file))
	if err != nil {
		return err
	}
	const pad = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: 1, Cols: 2, PadX: 2 * pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	for i, p := range []*plot.Plot{times, bandwidth} {
		p.Draw(tiles.At(draw.New(canvas), i, 0))
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	_, err = canvas.WriteTo(out)
	return errors.Join(err, out.Close())
}

func panel(title, label string, points plotter.XYs) (*plot.Plot, error) {
	line, dots, err := plotter.NewLinePoints(points)
	if err != nil {
		return nil, err
	}
	blue := color.RGBA{R: 20, G: 90, B: 180, A: 255}
	line.Color, dots.Color, dots.Shape = blue, blue, draw.CircleGlyph{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p := plot.New()
	p.Add(grid, line, dots)
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, "message size (bytes)", label
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(sizeTicks)
	p.X.Min, p.X.Max = p.X.Min/2, p.X.Max*2
	return p, nil
}

// evenTicks gives four to ten steps from 0. The default may label only two.
func evenTicks(_, most float64) (ticks []plot.Tick) {
	step := math.Pow(10, math.Floor(math.Log10(most)))
	if most < 2*step {
		step /= 5
	} else if most < 4*step {
		step /= 2
	}
	for i := 0.0; i*step <= most; i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: strconv.FormatFloat(i*step, 'g', 3, 64)})
	}
	return ticks
}

func sizeTicks(least, most float64) (ticks []plot.Tick) {
	step := 1 + int(math.Log2(most/least))/8
	for shift := 0; float64(int(1)<<shift) <= most; shift += step {
		if size := float64(int(1) << shift); size >= least {
			label := strconv.Itoa(1<<(shift%10)) + []string{"", "k", "M", "G", "T"}[shift/10]
			ticks = append(ticks, plot.Tick{Value: size, Label: label})
		}
	}
	return ticks
}
