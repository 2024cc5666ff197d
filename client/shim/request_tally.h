// The tally's view of an NVRTC request, for the shim and for the client libraries.
#pragma once

#include "client/shim/tally.h"
#include "common/base/kernel_name.h"
#include "cubind/request.h"

namespace cubind::shim {

// The event of a request that starts now.
inline TallyEvent EventOf(const Request& request) {
  const std::vector<std::string>& expressions = request.name_expressions;
  return {.name = request.name,
          .kernel = expressions.empty() ? FirstKernelName(request.source) : expressions.front()};
}

inline TallyEvent::Kind OutcomeOf(const Result& result) {
  using Kind = TallyEvent::Kind;
  if (result.error)
    return result.error->kind == ErrorKind::kCompileError ? Kind::kFailed : Kind::kUnserved;
  if (result.in_process) return Kind::kLocal;
  return result.cache == Cache::kMiss ? Kind::kCompiled : Kind::kHit;
}

}  // namespace cubind::shim
