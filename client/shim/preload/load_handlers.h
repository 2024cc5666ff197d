// Opens libcubind-shim-core.so, which lies beside this library.
#pragma once

#include "client/shim/functions.h"

namespace cubind::shim {

// Writes the path of the file with this name in the shim's own folder.
void PathBesideShim(const char* name, char* path, size_t size);

// Null, after one warning, if the library cannot be opened.
const Handlers* LoadHandlers();

// Null unless LoadHandlers has succeeded.
const Handlers* HandlersIfLoaded();

}  // namespace cubind::shim
