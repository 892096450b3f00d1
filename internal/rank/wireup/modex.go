package wireup

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// version is the first byte of all that a rank publishes, in every release.
const version = 3

func checkVersion(published []byte) error {
	switch {
	case len(published) == 0:
		return errors.New("it published nothing")
	case published[0] != version:
		return fmt.Errorf("it speaks start-up protocol %d and this rank %d: build all ranks with one release of Rankwire", published[0], version)
	}
	return nil
}

// modex holds the addresses of a rank's modules.
type modex []entry

type entry struct {
	name    string
	address []byte
}

// encode gives the version, and then each name and address behind its length.
func (c modex) encode() []byte {
	b := []byte{version}
	for _, e := range c {
		for _, field := range [][]byte{[]byte(e.name), e.address} {
			b = append(binary.AppendUvarint(b, uint64(len(field))), field...)
		}
	}
	return b
}

func decodeModex(b []byte) (modex, error) {
	if err := checkVersion(b); err != nil {
		return nil, err
	}
	var c modex
	for b = b[1:]; len(b) > 0; {
		var fields [2][]byte
		for i := range fields {
			size, n := binary.Uvarint(b)
			if n <= 0 || size > uint64(len(b)-n) {
				return nil, errors.New("its addresses are malformed")
			}
			fields[i], b = b[n:][:size], b[n:][size:]
		}
		c = append(c, entry{string(fields[0]), fields[1]})
	}
	return c, nil
}
