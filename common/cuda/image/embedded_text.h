// Searches the GPU code inside a host object, compressed or not.
#pragma once

#include <string_view>

namespace cubind {

// Whether a cubin in one of the object's fatbins has these bytes, or its PTX has them as data.
bool EmbeddedCodeHas(std::string_view object, std::string_view text);

}  // namespace cubind
