#ifndef CUBIND_CREDENTIALS_H_
#define CUBIND_CREDENTIALS_H_

#include <string>

namespace cubind {

// TLS and token settings for a daemon on TCP. A Unix socket needs none of them. An empty field
// takes its value from the matching environment variable, such as CUBIND_TOKEN_FILE. Files are read
// for each new connection, so they can be replaced while the program runs.
struct Credentials {
  // Any of these four turns TLS on. This one is a PEM file of the certificate authorities to trust,
  // or `system` for the machine's own, which is the default.
  std::string server_ca;
  // The name on the daemon's certificate, if it is not the address's host.
  std::string server_name;
  // PEM files, for a daemon that asks for a certificate. The key may be in the certificate's file.
  std::string client_cert;
  std::string client_key;

  // A bearer token, or a file that holds one.
  std::string token;
  std::string token_file;
  // Without TLS a token is sent only to loopback addresses, unless this is set.
  bool allow_clear_tokens = false;
};

}  // namespace cubind

#endif  // CUBIND_CREDENTIALS_H_
