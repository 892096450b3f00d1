package wire

import (
	"encoding/binary"
	"net/netip"
)

// MaxListeners bounds the listeners in an Address.
const MaxListeners = 255

// Place identifies one network namespace of one running kernel. It is zero where the system cannot tell.
type Place [16]byte

// Listener is one socket at which a rank can be dialled.
type Listener struct {
	At        netip.AddrPort
	Interface uint32 // the kernel's index; the addresses of one interface share a lane
}

// Address is what a rank publishes.
type Address struct {
	Datagram  bool // cci-sock, not cci-tcp
	Encrypted bool
	Place     Place
	Listeners []Listener
}

// Append encodes a.
func (a Address) Append(b []byte) []byte {
	b = append(appendFlag(appendFlag(appendPreamble(b), a.Datagram), a.Encrypted), a.Place[:]...)
	b = append(b, byte(len(a.Listeners)))
	for _, l := range a.Listeners {
		b = append(appendFlag(b, l.At.Addr().Is6()), l.At.Addr().AsSlice()...)
		b = binary.LittleEndian.AppendUint16(b, l.At.Port())
		b = binary.LittleEndian.AppendUint32(b, l.Interface)
	}
	return b
}

// ParseAddress is the inverse of Address.Append.
func ParseAddress(b []byte) (Address, error) {
	r := reader{rest: b}
	r.preamble()
	a := Address{Datagram: r.flag(), Encrypted: r.flag(), Place: Place(r.bytes(len(Place{})))}
	for range r.u8() {
		size := 4
		if r.flag() {
			size = 16
		}
		ip, _ := netip.AddrFromSlice(r.bytes(size))
		r.require(!ip.Is4In6() && (ip.IsLoopback() || ip.IsGlobalUnicast()))
		a.Listeners = append(a.Listeners, Listener{At: netip.AddrPortFrom(ip, r.u16()), Interface: r.u32()})
	}
	return a, r.finish()
}

// Lane is the payload with which the BTL module requests or accepts a connection.
type Lane struct {
	Local, Remote uint32 // the interfaces, as the sender sees them
	EagerLimit    int64
	Bandwidth     int64 // of the sender's interface, in bytes a second
}

// Append encodes l.
func (l Lane) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(b, l.Local)
	b = binary.LittleEndian.AppendUint32(b, l.Remote)
	b = binary.LittleEndian.AppendUint64(b, uint64(l.EagerLimit))
	return binary.LittleEndian.AppendUint64(b, uint64(l.Bandwidth))
}

// ParseLane is the inverse of Lane.Append.
func ParseLane(b []byte) (Lane, error) {
	r := reader{rest: b}
	l := Lane{Local: r.u32(), Remote: r.u32(), EagerLimit: r.i63(), Bandwidth: r.i63()}
	r.require(l.EagerLimit > 0 && l.Bandwidth > 0)
	return l, r.finish()
}
