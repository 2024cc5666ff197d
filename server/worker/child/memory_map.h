#pragma once

#include <string>
#include <vector>

#include "common/base/unique_fd.h"

namespace cubind {

struct Region {
  char* begin;
  char* end;
  size_t size() const { return end - begin; }
};

struct MemoryLayout {
  // Of every private mapping, leaving out how far the heap and the stack have grown.
  std::string digest;
  // Those that are writable, the heap and the stack aside.
  std::vector<Region> data;
  char* stack_top = nullptr;
};

// Reads /proc/self/maps. Make it before the sandbox.
class MemoryMap {
 public:
  MemoryMap();
  // With no digest if the map cannot be read.
  MemoryLayout Read() const;

 private:
  UniqueFd maps_;
};

}  // namespace cubind
