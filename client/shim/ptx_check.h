#pragma once

#include <string>
#include <string_view>

namespace cubind::shim {

// If the driver refuses this PTX from NVRTC only because it is too new: the arch, such as `sm_90`,
// whose SASS can take its place on the calling thread's GPU. Otherwise empty.
std::string ArchToRescue(std::string_view ptx);

// The same PTX under the newest `.version` that the driver accepts, or empty if there is none. The
// driver then refuses it only if it uses something newer.
std::string WithDriversVersion(std::string_view ptx);

}  // namespace cubind::shim
