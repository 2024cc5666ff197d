// Where a source can be cut, so that a compile that has read up to there can go on with another.
#pragma once

#include <vector>

#include "common/base/digest.h"

namespace cubind {

// The start of a line at which directives can be added without changing the program: outside any
// comment, literal, parenthesis and `#if`, and after a whole statement.
struct Cut {
  size_t offset = 0;
  // The number of the line that starts here.
  int line = 1;
  // Equal for two prefixes only if they mean the same, their file's name aside.
  Digest digest;
  // Whether the prefix has code, which may use the file's name. Otherwise it has only directives
  // and comments, and its layout is no part of the digest.
  bool named = false;
  bool after_include = false;
};

// The empty prefix, the end of each `#include`, and a cut for about each KiB of other text. It
// stops at anything that it is not sure of.
std::vector<Cut> FindCuts(absl::string_view source);

}  // namespace cubind
