#pragma once

#include <string>

#include "server/worker/worker.h"

namespace cubind {

// Whether a saved compiler has met the identifier `name`. Also true if the image cannot be read.
//
// The front end enters each identifier that could be a macro's name in its symbol table, pasted
// ones included, and never removes it. An entry holds a pointer to the spelling, followed by its
// length. The same letters in a comment, a longer name or a skipped `#if` get no entry.
// ProbePrefixReuse checks all this for each toolkit.
bool HasSymbol(const Checkpoint& checkpoint, const std::string& name);

}  // namespace cubind
