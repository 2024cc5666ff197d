#include "engines/nvrtc/plan/remedy.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/cuda/option_words.h"
#include "common/plan/install_hint.h"
#include "engines/nvrtc/plan/implicit_names.h"
#include "engines/nvrtc/plan/passes.h"

namespace cubind {
namespace {

constexpr absl::string_view kHostHeaders =
    "any atomic barrier cctype cerrno cfenv charconv clocale compare condition_variable csignal "
    "cwchar deque exception execution filesystem format forward_list fstream future iomanip ios "
    "iosfwd iostream istream latch list locale map mutex ostream queue random regex set "
    "shared_mutex source_location sstream stack stdexcept string system_error thread typeindex "
    "typeinfo unordered_map unordered_set valarray vector version alloca.h complex.h ctype.h "
    "dlfcn.h errno.h fcntl.h fenv.h getopt.h omp.h pthread.h signal.h strings.h unistd.h wchar.h";

bool NeedsHostHeader(const Plan& plan, absl::string_view log) {
  const absl::string_view header = MissingHeaderIn(log);
  if (header.empty()) return false;
  // One of ours needs a part of CCCL that the toolkit's version lacks.
  const auto has_cccl = [](const std::string& folder) {
    return FileStamp::Of(folder + "/cuda/std/version").has_value();
  };
  const bool from_ours = absl::StrContains(log, absl::StrCat("/added/", BaseNameOf(header), "("));
  if (from_ours && std::ranges::any_of(plan.tool->toolkit.include_folders, has_cccl)) return true;
  return Lists(kHostHeaders, header) || absl::StartsWith(header, "sys/") || ShowsHostLibrary(log);
}

// Host code that was taken for device code fails on the names that it uses.
bool UsesHostName(absl::string_view log) {
  constexpr absl::string_view kHostNames =
      "abort atof atoi calloc exit fclose fflush FILE fopen fprintf fputs fread fwrite getenv "
      "memcmp memmove putchar puts qsort rand realloc snprintf sprintf srand stderr stdout strcmp "
      "strcpy strlen time";
  for (absl::string_view name : NamesAfter("error: identifier \"", log)) {
    if (Lists(kHostNames, name)) return true;
    // Such as cudaMalloc.
    if (absl::ConsumePrefix(&name, "cuda") && !name.empty() && absl::ascii_isupper(name.front()))
      return true;
  }
  return false;
}

// The compiler lists the candidates of an ambiguous call.
bool IsAmbiguousWithCccl(absl::string_view log) {
  return absl::StrContains(log, "more than one instance of overloaded function") &&
         absl::StrContains(log, "(declared implicitly)") && absl::StrContains(log, "cuda::std::");
}

}  // namespace

std::string RemedyForSource(const Plan& plan, absl::string_view log) {
  if (!plan.job.clean_files()) return "";
  const bool host_code = absl::StrContains(log, "not allowed in JIT mode") ||
                         absl::StrContains(log, "not supported when compiling with NVRTC") ||
                         UsesHostName(log) || NeedsHostHeader(plan, log);
  if (host_code)
    return "NVRTC cannot compile host code, or headers that have some: use --engine nvcc";
  if (absl::StrContains(log, "device-side kernel launch could not be processed")) {
    return "to launch a kernel from device code, add --link cudadevrt; NVRTC cannot compile host "
           "code that launches one: use --engine nvcc";
  }
  if (ShowsOldDialect(log))
    return "the standard C++ headers are CCCL's: give -std=c++17, or use --engine nvcc";
  if (IsAmbiguousWithCccl(log)) {
    return "after `using namespace std`, CCCL's maths functions compete with NVRTC's: write std:: "
           "before the name, or use --engine nvcc";
  }
  if (absl::StrContains(log, "cannot be specialized in the current scope") &&
      absl::StrContains(log, "cuda::std::")) {
    return "the templates in std are CCCL's: specialise them in cuda::std, or use --engine nvcc";
  }
  if (absl::StrContains(log, "namespace \"std\" has no member")) {
    return "if that name is spelled right and its header is included, NVRTC's standard library "
           "lacks it: use --engine nvcc";
  }
  return "";
}

}  // namespace cubind
