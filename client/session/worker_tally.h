#pragma once

#include <chrono>

#include "cubind/v1/request.pb.h"

namespace cubind {

// Tells `cubin run` which workers were busy with a request that was sent at `sent` and is answered
// now.
void TallyWorkers(const v1::Request& request, const v1::Reply& reply,
                  std::chrono::system_clock::time_point sent);

}  // namespace cubind
