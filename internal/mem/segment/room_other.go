//go:build !unix

package segment

func checkRoom(int) error { return nil }
