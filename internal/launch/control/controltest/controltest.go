// Package controltest turns frames into a fuzzer's input, and back.
package controltest

import "github.com/rankwire/rankwire/internal/launch/control"

// Script is the inverse of Frames. Rank and Value must be below 256, and Data shorter than 64 KiB.
func Script(frames ...control.Frame) []byte {
	var script []byte
	for _, f := range frames {
		script = append(script, byte(f.Kind), byte(f.Rank), byte(f.Value), byte(len(f.Data)), byte(len(f.Data)>>8))
		script = append(script, f.Data...)
	}
	return script
}

// Frames reads any bytes as frames. On the real stream, most changes would only garble it.
func Frames(script []byte) []control.Frame {
	const header = 5
	var frames []control.Frame
	for len(script) >= header {
		end := min(header+int(script[3])+int(script[4])<<8, len(script))
		data := append([]byte(nil), script[header:end]...)
		frames = append(frames, control.Frame{Kind: control.Kind(script[0]), Rank: int(script[1]), Value: int(script[2]), Data: data})
		script = script[end:]
	}
	return frames
}
