// Opens libcubind-shim-core.so, which lies beside this library.
#pragma once

#include "client/shim/functions.h"

namespace cubind::shim {

// Null, after one warning, if the library cannot be opened.
const Handlers* OpenCore();

// Null unless OpenCore has succeeded.
const Handlers* CoreIfOpen();

}  // namespace cubind::shim
