#include "common/cuda/toolkit_places.h"

#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/cuda/discovery.h"

namespace cubind {

std::string EncodeOwnToolkitPlaces() {
  std::string encoded;
  for (const std::vector<std::string>& group : UsualToolkitPlaces()) {
    for (const std::string& place : group) {
      if (!place.empty()) encoded.append(FromWorkingFolder(place)).push_back('\0');
    }
    encoded.push_back('\0');
  }
  return encoded;
}

std::vector<std::vector<std::string>> DecodeToolkitPlaces(absl::string_view encoded) {
  std::vector<std::vector<std::string>> groups(1);
  for (const absl::string_view place : absl::StrSplit(encoded, '\0')) {
    if (!place.empty()) groups.back().emplace_back(place);
    if (place.empty() && !groups.back().empty()) groups.emplace_back();
  }
  return groups;
}

}  // namespace cubind
