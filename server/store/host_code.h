// Host code is whatever a CPU runs or loads: objects, libraries, pickles, and depfiles, which make
// evaluates. Whoever chooses it can do all that the caller can. So it is taken only from a Store
// that is signed or that strangers cannot write, and is compiled again otherwise.
//
// The request says whether its result is host code. A record cannot lift that, because whoever
// wrote it chose what it says. But GPU code that carries an object for the CPU counts as host code.
#pragma once

namespace cubind {

enum class CodeKind { kDevice, kHost };

}  // namespace cubind
