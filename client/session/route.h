#pragma once

#include <string>

#include "cubind/v1/request.pb.h"

namespace cubind {

// The value of a call's `cubind-route` metadata: 16 hexadecimal digits. Equal requests have the
// same one on every machine. Requests with the same targets, options and first includes can share a
// warm state, and have one of eight, so that they neither scatter over a pool nor all go to one
// daemon.
std::string RouteOf(const v1::Request& request);

}  // namespace cubind
