// Finds a kernel's parameter types. The driver knows only their sizes, but a mangled name spells
// the types, and PTX tells integers, floats and structs apart. These functions are safe on any
// text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cubind/loader.h"

namespace cubind {

using Signature = std::vector<KernelParameter>;
using PtxSignatures = std::map<std::string, Signature>;

// Empty unless `symbol` is a mangled function name that the C++ runtime can demangle.
std::optional<Signature> SignatureOfSymbol(const std::string& symbol);
// The same for a demangled name, such as `void scale<float>(float*, int)`.
std::optional<Signature> SignatureOfDeclaration(std::string_view declaration);

// The kernels that `ptx` declares, by symbol. One whose declaration cannot be read is left out.
PtxSignatures SignaturesInPtx(std::string_view ptx);

// Fills in what `known` leaves unknown from `more`, unless they disagree on a count or a size.
void CompleteSignature(std::optional<Signature>& known, const std::optional<Signature>& more);

}  // namespace cubind
