#pragma once

#include <string>

#include "client/include/cubind/credentials.h"
#include "common/base/status.h"

namespace cubind {

// Fills the empty fields from the environment, and makes the paths absolute.
Credentials CompleteCredentials(Credentials given);

bool WantsTls(const Credentials& credentials);

// Empty if there is none.
absl::StatusOr<std::string> TokenOf(const Credentials& credentials);

}  // namespace cubind
