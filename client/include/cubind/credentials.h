#ifndef CUBIND_CREDENTIALS_H_
#define CUBIND_CREDENTIALS_H_

#include <string>

namespace cubind {

// How a client and a daemon on TCP know each other. A Unix socket needs none of it. A field that is
// empty comes from the variable of its name, such as CUBIND_TOKEN_FILE. Files are read for each new
// connection, so they can be replaced while the program runs.
struct Credentials {
  // Any of these four turns TLS on. A PEM file of the authorities that vouch for the daemon, or
  // `system` for the machine's own, which is the default.
  std::string server_ca;
  // The name on the daemon's certificate, if it is not the address's host.
  std::string server_name;
  // PEM files, for a daemon that asks for a certificate. The key may be in the first.
  std::string client_cert;
  std::string client_key;

  // A bearer token, or a file that holds one.
  std::string token;
  std::string token_file;
  // Without TLS a token goes only to loopback, unless this is set.
  bool allow_clear_tokens = false;
};

}  // namespace cubind

#endif  // CUBIND_CREDENTIALS_H_
