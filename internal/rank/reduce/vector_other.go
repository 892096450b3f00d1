//go:build !amd64

package reduce

func supported() []instructionSet { return []instructionSet{{"portable", portable}} }
