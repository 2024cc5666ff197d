// Opens libcubind-shim-core.so, which lies beside this library.
#pragma once

#include "client/shim/functions.h"

namespace cubind::shim {

// Null, after one warning, if the library cannot be opened.
const Handlers* LoadHandlers();

// Null unless LoadHandlers has succeeded.
const Handlers* HandlersIfLoaded();

}  // namespace cubind::shim
