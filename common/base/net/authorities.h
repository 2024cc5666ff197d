#pragma once

#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

namespace cubind {

// The system's file of certificate authorities, or null if there is none or the environment names
// others. The OpenSSL in a wheel or a tarball knows only where the system that built it keeps them.
inline const char* SystemAuthoritiesFile() {
  if (std::getenv("SSL_CERT_FILE") != nullptr || std::getenv("SSL_CERT_DIR") != nullptr) {
    return nullptr;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

}  // namespace cubind
