#pragma once

#include <netinet/in.h>

namespace cubind {

// Whether an IPv4 or IPv6 address never leaves this machine.
inline bool IsLoopback(const sockaddr* address) {
  if (address->sa_family != AF_INET) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  const in_addr_t number = ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace cubind
