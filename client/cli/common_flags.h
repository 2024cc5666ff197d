#pragma once

#include <vector>

#include "client/session/session.h"
#include "common/base/flags/flags.h"

namespace cubind {

// The flags that commands share. The Flags point into this object.
struct CommonFlags {
  Flag Json() { return {"--json", "", "Print one JSON object, also on failure", &json}; }
  Flag Address() {
    return {"--address", "ADDR",
            "The daemon, as unix:PATH or HOST:PORT (default: CUBIND_ADDRESS, or your own daemon)",
            &session.address};
  }
  // Returns `own` followed by the flags for the daemon's address and for authentication.
  std::vector<Flag> WithDaemon(std::vector<Flag> own) {
    Credentials& given = session.credentials;
    own.insert(
        own.end(),
        {Address(),
         {"--server-ca", "FILE",
          "Use TLS, and trust these authorities, or the machine's with 'system'", &given.server_ca},
         {"--server-name", "NAME", "The name on the daemon's certificate (default: ADDR's host)",
          &given.server_name},
         {"--client-cert", "FILE", "The certificate for mutual TLS", &given.client_cert},
         {"--client-key", "FILE", "Its key (default: in the same file)", &given.client_key},
         {"--token-file", "FILE", "A file that holds a bearer token", &given.token_file},
         {"--allow-clear-tokens", "", "Send the token beyond loopback without TLS",
          &given.allow_clear_tokens}});
    return own;
  }
  Flag AllowRead() {
    return {"--allow-read", "PATH",
            "Let a daemon of another user or machine read this file or folder too",
            &session.allow_read};
  }

  bool json = false;
  SessionOptions session;
};

}  // namespace cubind
