// An Explanation, for people and for --json.
#pragma once

#include <string>

#include "client/cli/json.h"
#include "cubind/v1/explanation.pb.h"

namespace cubind {

// `scale in k.cu (sm_90, NVRTC 13.0), compiled 3 min ago`.
std::string DescribeCompile(const v1::CompileSummary& summary);

// Whole lines, the first of which starts with `place`.
std::string ExplanationText(const std::string& place, const v1::Explanation& explanation);

Json ExplanationJson(const v1::Explanation& explanation);

}  // namespace cubind
