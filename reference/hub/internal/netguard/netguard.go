// Package netguard keeps a hub's calls away from addresses that are not public.
// tools/mutate spares its declarations by name, so that no mutant calls such an address.
package netguard

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
)

// PushTransport checks each address as it connects, after the name was resolved, and so uses no proxy.
func PushTransport(allowPrivate bool) http.RoundTripper {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); allowPrivate || err == nil && isPublic(target.Addr()) {
			return nil
		}
		return errors.New("the address is not public; the hub's operator can allow it with --allow-private-targets")
	}}
	return &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
}

// reserved are the ranges that net/netip calls global but that lead to no public host, or can wrap a private one.
var reserved = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15",
	"198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"::/8", "100::/64", "2001::/32", "2001:db8::/32", "2002::/16", "fec0::/10",
}

func isPublic(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		address, _ = netip.AddrFromSlice(address.AsSlice()[12:])
	}
	inRange := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	return address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(reserved, inRange)
}
