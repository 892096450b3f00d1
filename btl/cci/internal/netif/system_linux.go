//go:build !portable

package netif

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Package net would link the C library into rankrun, which opens the modules and must
// stay a static program.

// dump asks the kernel for a table, and visits the header and attributes of each row.
func dump(request int, row uint16, visit func(header []byte, attributes map[uint16][]byte)) error {
	table, err := syscall.NetlinkRIB(request, syscall.AF_UNSPEC)
	if err != nil {
		return os.NewSyscallError("netlink", err)
	}
	messages, err := syscall.ParseNetlinkMessage(table)
	for _, m := range messages {
		if m.Header.Type != row {
			continue
		}
		list, err := syscall.ParseNetlinkRouteAttr(&m)
		if err != nil {
			return os.NewSyscallError("netlink", err)
		}
		attributes := map[uint16][]byte{}
		for _, a := range list {
			attributes[a.Attr.Type] = a.Value
		}
		visit(m.Data, attributes)
	}
	return os.NewSyscallError("netlink", err)
}

func addresses() (all []Addr, err error) {
	up := map[uint32]Addr{}
	err = dump(syscall.RTM_GETLINK, syscall.RTM_NEWLINK, func(ifinfomsg []byte, attributes map[uint16][]byte) {
		index, flags := binary.NativeEndian.Uint32(ifinfomsg[4:]), binary.NativeEndian.Uint32(ifinfomsg[8:])
		if name := strings.TrimRight(string(attributes[syscall.IFLA_IFNAME]), "\x00"); flags&syscall.IFF_UP != 0 {
			up[index] = Addr{Name: name, Interface: index, Bandwidth: bandwidth(name, flags&syscall.IFF_LOOPBACK != 0)}
		}
	})
	if err != nil {
		return nil, err
	}
	err = dump(syscall.RTM_GETADDR, syscall.RTM_NEWADDR, func(ifaddrmsg []byte, attributes map[uint16][]byte) {
		// Where both are given, IFA_ADDRESS may be the far end of a tunnel.
		ip, ok := netip.AddrFromSlice(attributes[syscall.IFA_LOCAL])
		if !ok {
			ip, _ = netip.AddrFromSlice(attributes[syscall.IFA_ADDRESS])
		}
		// Link-local addresses are left out: the same one can be on every link.
		if a, ok := up[binary.NativeEndian.Uint32(ifaddrmsg[4:])]; ok && (ip.IsLoopback() || ip.IsGlobalUnicast()) {
			a.Prefix = netip.PrefixFrom(ip, int(ifaddrmsg[1]))
			all = append(all, a)
		}
	})
	slices.SortStableFunc(all, func(a, b Addr) int { return cmp.Compare(a.Interface, b.Interface) })
	return all, err
}

// routeSource connects a UDP socket, which consults the routes and sends nothing.
func routeSource(to netip.AddrPort) (netip.Addr, error) {
	family, at := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()})
	if to.Addr().Is4() {
		family, at = syscall.AF_INET, &syscall.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return netip.Addr{}, err
	}
	defer syscall.Close(fd)
	if err := syscall.Connect(fd, at); err != nil {
		return netip.Addr{}, err
	}
	switch own, err := syscall.Getsockname(fd); own := own.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrFrom4(own.Addr), nil
	case *syscall.SockaddrInet6:
		return netip.AddrFrom16(own.Addr).Unmap(), nil
	default:
		return netip.Addr{}, err
	}
}

func bandwidth(name string, loopback bool) int64 {
	if loopback {
		return loopbackBandwidth
	}
	text, _ := os.ReadFile("/sys/class/net/" + name + "/speed")
	if speed, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32); err == nil && speed > 0 {
		return speed * megabit
	}
	return unknownBandwidth
}

// place is the same for all hosts that have no /proc. Their addresses then tell them apart.
func place() wire.Place {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	sum := sha256.Sum256(append(boot, namespace...))
	return wire.Place(sum[:])
}
