#pragma once

#include <google/protobuf/repeated_field.h>

#include <string>
#include <vector>

namespace cubind {

// The form in which NVIDIA's libraries take options. Valid while `strings` is.
inline std::vector<const char*> AsCStrings(
    const google::protobuf::RepeatedPtrField<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace cubind
