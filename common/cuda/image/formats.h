// One reader for each format. ReadImage chooses among them. Debian's Abseil has a string_view of
// its own, so these take the standard one, as framing.h does.
#pragma once

#include <string_view>

#include "common/cuda/image/image.h"

namespace cubind {

absl::StatusOr<Code> ReadCubin(std::string_view bytes);
absl::StatusOr<Code> ReadPtx(std::string_view text);
absl::StatusOr<std::vector<Code>> ReadFatbin(std::string_view bytes);

// Whether a linker's input is LTO-IR, or holds a fatbin that has LTO-IR and no other code. The
// input may be a fatbin, a host object or an archive of those.
bool LinksOnlyWithLto(std::string_view input);

// Whether a cubin, a fatbin or a host object lacks its end, or embeds a cubin that does. False for
// bytes of any other kind.
bool IsCutImage(std::string_view bytes);

// Whether `bytes` may be a cubin, a fatbin or PTX with an object that the driver runs on the CPU.
// tileiras puts one in the section `.nv.host`. Safe on any bytes.
bool MayHoldHostObject(std::string_view bytes);

// Whether `text` starts, comments aside, with PTX's `.version`.
bool IsPtx(std::string_view text);

// The version in the first "Cuda compilation tools, release 13.0" of `text`, or 0.
int ToolkitNamedIn(std::string_view text);

// The latest PTX version that a toolkit knows. Both are numbered as in arch.h.
int PtxVersionOf(int toolkit_version);

inline absl::Status Damaged(const char* format, const char* fault) {
  return InvalidRequest("the ", format, " is truncated or damaged: ", fault,
                        "; copy or build it again");
}

}  // namespace cubind
