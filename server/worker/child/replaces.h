#pragma once

// After a declaration, makes it stand in for libc's function `name`, without clashing with libc's
// own declarations and macros. CMakeLists.txt must export the name.
#define CUBIND_REPLACES(name) __asm__(name) __attribute__((visibility("default")))
