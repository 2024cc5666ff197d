#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

namespace cubind {

// Call it only in a process that has one thread.
inline void CloseDescriptorsAbove(int last_kept) {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : descriptors) {
    if (fd > last_kept) close(fd);
  }
}

}  // namespace cubind
