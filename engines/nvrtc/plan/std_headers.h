// NVRTC has no <stdint.h>, <cmath> or <type_traits>. The files in std_headers/ stand in for them.
//
//   std_headers/        The commonest standard headers.
//   std_headers/added/  The other standard headers. Both folders come last on the include path, so
//                       that a caller's own headers take precedence.
//   std_headers/first/  Wrappers that correct a toolkit's header and then include it. This folder
//                       comes first on the include path.
//
// A name in them means what it means under nvcc with libstdc++, down to its layout and its mangled
// name. CCCL's classes have other names, so none of them is made a member of std. Stored Lookups
// hold the files' digests, so the sources that read a changed file are compiled again.
#pragma once

#include "common/base/built_in_folder.h"

namespace cubind {

// The names under which the compiler sees those folders.
inline constexpr char kStdHeaderFolder[] = "__cubind/std";
inline constexpr char kAddedHeaderFolder[] = "__cubind/std/added";
inline constexpr char kFirstHeaderFolder[] = "__cubind/std/first";

// Included before the source.
inline constexpr char kGlobalMathHeader[] = "__cubind/std/added/cubind/global_math.h";

// The header that defines the macro which nvcc defines for a flag.
struct FlagHeader {
  absl::string_view macro;
  absl::string_view path;
};
inline constexpr FlagHeader kFlagHeaders[] = {
    {"__CUDACC_RELAXED_CONSTEXPR__", "__cubind/std/added/cubind/relaxed_constexpr.h"},
    {"__CUDACC_EXTENDED_LAMBDA__", "__cubind/std/added/cubind/extended_lambda.h"},
    {"CUDA_API_PER_THREAD_DEFAULT_STREAM", "__cubind/std/added/cubind/per_thread_stream.h"}};

BuiltInFolder StdHeaders();

}  // namespace cubind
