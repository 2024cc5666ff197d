#pragma once

#include <string>

namespace cubind {

// A write through `mmap` updates a file's times only if the page was clean, so a program that keeps
// a file mapped can edit it and leave its stamp as it was. This cleans the file's pages, so that
// the next such write shows. Call it before reading a file whose digest is to be remembered.
//
// Returns false if such writes would still not show, as on tmpfs. That file must be read each time.
bool MakeMappedWritesShow(const std::string& path);

}  // namespace cubind
