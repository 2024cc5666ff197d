// A request's lines in the tally of `cubin run`, alike for every engine and every kind of caller.
#pragma once

#include "client/shim/tally.h"
#include "cubind/v1/compiler.pb.h"

namespace cubind {

// The event of a request that starts now.
shim::TallyEvent EventOf(const v1::Request& request);

// Sets the outcome, for a request whose caller gets this reply.
void NoteReply(shim::TallyEvent& event, const v1::Reply& reply);

// As shim::Tally, for a request that ends now.
bool TallyFinished(shim::TallyEvent& event);

// Adds a call that ends now, and that ran without the cache, to the daemon's statistics. It starts
// no daemon, and hardly waits for one.
void CountUncached(const shim::TallyEvent& event, const std::string& engine,
                   v1::UncachedCalls::Reason reason);

// Why a call runs without the cache, if the daemon has answered it with `error`.
v1::UncachedCalls::Reason UncachedReasonFor(const v1::Error& error);

// Whether this process is under `cubin run --bundle`, and notes an Entry for that bundle.
bool NotesUsedEntries();
void NoteUsedEntry(const std::string& entry_key);

// Tallies the workers that were busy with a request that was sent at `sent` and is answered now.
void TallyWorkers(const v1::Request& request, const v1::Reply& reply,
                  std::chrono::system_clock::time_point sent);

}  // namespace cubind
