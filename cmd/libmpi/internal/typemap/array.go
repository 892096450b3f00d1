package typemap

// Axis is what a subarray or a distributed array has of one dimension, which has Size places:
// blocks of Length, from Start on and Period apart, as far as they fit.
type Axis struct{ Size, Start, Length, Period int }

// Array returns the elements that axes pick out of an array, whose bounds it has. The fastest comes first.
func Array(of *Map, axes []Axis) *Map {
	for _, a := range axes {
		unit := of.Extent()
		var parts []Part
		if a.Start < a.Size && a.Length > 0 {
			whole := (a.Size - a.Start - a.Length + a.Period) / a.Period
			rest := a.Start + whole*a.Period
			parts = []Part{{a.Start * unit, whole, a.Period * unit, a.Length, of}, Block(rest*unit, a.Size-rest, of)}
		}
		of = New(parts...).Resized(0, a.Size*unit)
	}
	return of
}
