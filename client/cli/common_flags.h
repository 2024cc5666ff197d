#pragma once

#include <string>
#include <vector>

#include "client/core/session.h"
#include "common/flags/flags.h"

namespace cubind {

// The flags that commands share. The Flags point into this object.
struct CommonFlags {
  Flag Json() { return {"--json", "", "Print one JSON object, also on failure", &json}; }
  Flag Address() {
    return {"--address", "ADDR",
            "The daemon, as unix:PATH or HOST:PORT (default: CUBIND_ADDRESS, or your own daemon)",
            &session.address};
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
