package file

import "github.com/rankwire/rankwire/internal/rank/view"

// side is one end of a piece's way: the program's memory, or a window of the file.
type side interface {
	size() int
	// adjacent returns the piece itself, or nil if it is empty or has gaps.
	adjacent() []byte
	pack(packed []byte)
	unpack(packed []byte)
}

type inMemory struct {
	data view.Bytes
	span // of the packed form
}

func (m inMemory) pack(packed []byte)   { m.data.Pack(packed, m.start) }
func (m inMemory) unpack(packed []byte) { m.data.Unpack(packed, m.start) }

func (m inMemory) adjacent() []byte {
	if m.size() == 0 || m.data.Layout != nil {
		return nil
	}
	return m.data.Data[m.start:m.end]
}

type inWindow struct {
	*partner
	window []byte
	place  int // of the window in the file
}

func (w inWindow) size() int            { return w.piece.packed.size() }
func (w inWindow) pack(packed []byte)   { w.move(packed, true) }
func (w inWindow) unpack(packed []byte) { w.move(packed, false) }

func (w inWindow) move(packed []byte, pack bool) {
	w.extents.move(packed, w.piece.packed.start, w.window, w.place, pack)
}

func (w inWindow) adjacent() []byte {
	if w.size() == 0 || w.size() != w.piece.file.size() {
		return nil
	}
	return w.window[w.piece.file.start-w.place:][:w.size()]
}
