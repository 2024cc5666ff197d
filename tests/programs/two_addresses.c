/* Preloaded, it resolves the name two.test to 127.0.0.2 and then 127.0.0.1. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>

int getaddrinfo(const char* name, const char* port, const struct addrinfo* hints,
                struct addrinfo** found) {
  const __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
  if (name == NULL || strcmp(name, "two.test") != 0) return real(name, port, hints, found);
  const int failure = real("127.0.0.2", port, hints, found);
  return failure != 0 ? failure : real("127.0.0.1", port, hints, &(*found)->ai_next);
}
