#pragma once

#include <string>

#include "common/base/files.h"

namespace cubind {

// Tools that build disk images give every file a made-up time in whole seconds, so files of two
// images can have one stamp. Within one mount of a local file system they cannot. For such a file,
// this returns a stamp that also stands for the mount and the boot, and whose ctime is no whole
// second. Any other stamp is returned as it is, as is one whose mount the kernel cannot name.
FileStamp StampWithMount(const std::string& path, FileStamp stamp);

}  // namespace cubind
