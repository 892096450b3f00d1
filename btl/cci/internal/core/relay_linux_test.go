package core

import (
	"io"
	"net"
	"net/netip"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// fault says how many copies of a record or datagram get through. The kind is
// that of the record that it starts with, or 0. TCP cannot lose a record and go
// on, so there the connection is cut.
type fault func(kind wire.Kind) (copies int)

// relay returns an address that leads one dialler to a listener, through a fault.
func (w *world) relay(to netip.AddrPort, f fault) netip.AddrPort {
	free := netip.AddrPortFrom(loopback(), 0)
	if w.protocol == "udp" {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(free))
		require.NoError(w, err)
		w.Cleanup(func() { socket.Close() })
		go relayDatagrams(socket, to, f)
		return socket.LocalAddr().(*net.UDPAddr).AddrPort()
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(free))
	require.NoError(w, err)
	w.Cleanup(func() { listener.Close() })
	go relayStream(listener, to, f)
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func relayDatagrams(socket *net.UDPConn, listener netip.AddrPort, f fault) {
	var dialler, accepted netip.AddrPort
	buffer := make([]byte, 64<<10)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		datagram, to, kind := buffer[:n], dialler, wire.Kind(0)
		var p wire.Packet
		if open, err := wire.ParseOpen(datagram); err == nil && open.Port == 0 {
			dialler, to = from, listener
		} else if err == nil {
			accepted = netip.AddrPortFrom(listener.Addr(), open.Port)
			open.Port = socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
			datagram = open.Append(nil)
		} else if from == dialler {
			to = accepted
		}
		if body, _, err := p.Parse(datagram); err == nil && p.Kind == wire.PacketData {
			kind = wire.Kind(body[0])
		}
		for range f(kind) {
			_, _ = socket.WriteToUDPAddrPort(datagram, to)
		}
	}
}

// relayStream applies the fault to the listener's records, and sends each in two parts.
func relayStream(listener net.Listener, to netip.AddrPort, f fault) {
	front, err := listener.Accept()
	if err != nil {
		return
	}
	defer front.Close()
	back, err := net.Dial("tcp", to.String())
	if err != nil {
		return
	}
	defer back.Close()
	go func() {
		_, _ = io.Copy(back, front)
		back.Close()
	}()
	for i := 0; ; i++ {
		record := make([]byte, wire.HeaderSize)
		if _, err := io.ReadFull(back, record); err != nil {
			return
		}
		kind, n := wire.ParseHeader(record)
		record = append(record, make([]byte, n)...)
		copies := f(kind)
		if _, err := io.ReadFull(back, record[wire.HeaderSize:]); err != nil || copies == 0 {
			return
		}
		for range copies {
			cut := i % min(len(record), 7)
			_, _ = front.Write(record[:cut])
			_, _ = front.Write(record[cut:])
		}
	}
}
