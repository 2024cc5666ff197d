// Host code is whatever a CPU runs or loads: objects, libraries, pickles, and depfiles, which make
// evaluates. Whoever chooses it can do all that the caller can. So it is taken only from a Store
// that is signed or that strangers cannot write, and is compiled again otherwise.
//
// Whether a result is host code follows from the request alone. What a record says about itself is
// never asked, because whoever wrote the record chose that too.
#pragma once

namespace cubind {

enum class CodeKind { kDevice, kHost };

}  // namespace cubind
