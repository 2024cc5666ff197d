// What each of the driver's results means for the caller: its kind, and the remedy.
#include "client/loader/driver.h"

namespace cubind {
namespace {

struct Meaning {
  DriverResult result;
  ErrorKind kind;
  const char* remedy;
};

constexpr Meaning kMeanings[] = {
    {3, ErrorKind::kUnavailable,
     "a process forked after CUDA started cannot use it; spawn instead"},
    {34, ErrorKind::kUnavailable,
     "libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH"},
    {100, ErrorKind::kUnavailable, "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"},
    {803, ErrorKind::kUnavailable,
     "libcuda.so.1 and the kernel module differ in version; reboot after a driver update"},
};

}  // namespace

Error Driver::Failure(DriverResult result, const std::string& action) const {
  Error error{ErrorKind::kUnavailable, "cannot " + action + ": error " + std::to_string(result)};
  if (const char* name = nullptr; get_error_name(result, &name) == 0 && name != nullptr) {
    error.message += std::string(" (") + name + ")";
  }
  for (const Meaning& meaning : kMeanings) {
    if (meaning.result != result) continue;
    error.kind = meaning.kind;
    error.message += std::string("; ") + meaning.remedy;
  }
  return error;
}

}  // namespace cubind
