#pragma once

namespace cubind::shim {

using DlsymFunction = void* (*)(void* handle, const char* name);

// The dlsym that this library hides.
DlsymFunction RealDlsym();

}  // namespace cubind::shim
