// What frameworks/client.py calls through ctypes, without the GIL. Waiting, back-off, checks,
// limits, the tally and the warning are here, once for all adapters. A request belongs to one
// thread at a time. No failure of the daemon reaches the adapter, which sees only a miss.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/fallback_policy.h"
#include "client/host_guards.h"
#include "client/include/cubind/export.h"
#include "client/session/artifact_call.h"
#include "client/session/request_tally.h"
#include "client/shim/job_session.h"
#include "common/files/file_index.h"
#include "common/files/resources.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

using Tallied = shim::TallyEvent::Kind;

constinit FallbackPolicy adapters_fallback;

// One result that a framework needs, which is one line of the tally.
struct AdapterRequest {
  ArtifactCall call;
  shim::TallyEvent event;
  bool may_store = true;
  // The JSON that the latest function returned.
  std::string answer;

  // Returns whether `status` is OK. Otherwise the framework makes the result, for itself alone.
  bool Survives(const absl::Status& status) {
    if (status.ok()) return true;
    may_store = false;
    event.reason = std::string(status.message());
    v1::Error error = ToError(status);
    error.set_message(event.engine + ": " + event.reason);
    adapters_fallback.FellBack(error);
    return false;
  }

  bool MayAskDaemon() {
    return adapters_fallback.ShouldAskDaemon() ||
           Survives(Unavailable("the daemon failed a moment ago"));
  }
};

// Runs `body`, and returns its result as JSON. Null means that memory ran out.
template <typename Body>
const char* AnswerOf(AdapterRequest* request, const Body& body) {
  const WriteSignalGuard guard;
  const int failed = CallGuarded(1, [&] {
    request->answer = nlohmann::ordered_json(body()).dump(-1, ' ', false,
                                                          nlohmann::json::error_handler_t::replace);
    return 0;
  });
  return failed != 0 ? nullptr : request->answer.c_str();
}

}  // namespace

extern "C" {

// `code` is an ArtifactKey.Code. Null means that memory ran out.
CUBIND_EXPORT void* cubind_adapter_open(const char* adapter, const char* name, const char* hash,
                                        int code) {
  const WriteSignalGuard guard;
  AdapterRequest* request = nullptr;
  CallGuarded(1, [&] {
    v1::ArtifactKey key;
    key.set_kind(adapter);
    key.set_name(name);
    key.set_hash(hash);
    key.set_code(static_cast<v1::ArtifactKey::Code>(code));
    request = new AdapterRequest{
        {shim::JobSession(), std::move(key)},
        {.outcome = Tallied::kLocal, .engine = adapter, .name = name, .is_artifact = true}};
    return 0;
  });
  return request;
}

// Answers with a list of names.
CUBIND_EXPORT const char* cubind_adapter_variants(AdapterRequest* request) {
  return AnswerOf(request, [&]() -> std::vector<std::string> {
    if (!request->MayAskDaemon()) return {};
    absl::StatusOr<std::vector<std::string>> names = request->call.Variants();
    return request->Survives(names.status()) ? *std::move(names) : std::vector<std::string>();
  });
}

// Answers with null on a miss, and with the length of the files on a hit. While another client has
// the turn, it answers "waiting" about once a second, so that Python can run its signal handlers.
CUBIND_EXPORT const char* cubind_adapter_fetch(AdapterRequest* request, const char* variant,
                                               int waits) {
  return AnswerOf(request, [&]() -> nlohmann::ordered_json {
    ArtifactCall& call = request->call;
    call.SetVariant(variant);
    request->event.outcome = Tallied::kLocal;
    if (!request->MayAskDaemon() || !request->Survives(call.Fetch(waits != 0))) return nullptr;
    if (call.reply().has_waiting()) return "waiting";
    if (call.reply().has_found()) return call.FoundBytes();
    const std::string& refusal = call.reply().absent().reason();
    if (!refusal.empty()) request->Survives(NotCached(refusal));
    return nullptr;
  });
}

// After a hit, fills `buffer` with one file after another, and answers with the length of each by
// its suffix. Null is a miss after all.
CUBIND_EXPORT const char* cubind_adapter_read(AdapterRequest* request, char* buffer) {
  return AnswerOf(request, [&]() -> nlohmann::ordered_json {
    const absl::StatusOr<ArtifactCall::Files> files = request->call.Read(buffer);
    if (absl::IsNotFound(files.status()) || !request->Survives(files.status())) return nullptr;
    request->event.outcome = Tallied::kHit;
    request->event.reason.clear();
    request->event.compile_micros =
        static_cast<int64_t>(request->call.reply().found().compile_micros());
    nlohmann::ordered_json lengths;
    for (const auto& [suffix, data] : *files) lengths[suffix] = data.size();
    return lengths;
  });
}

// Answers whether the files are fit to be kept, even if the daemon did not take them.
// `key_parts` is a JSON object of strings.
CUBIND_EXPORT const char* cubind_adapter_store(AdapterRequest* request, const char* variant,
                                               const char* key_parts, int count,
                                               const char* const* suffixes,
                                               const char* const* contents, const size_t* sizes) {
  return AnswerOf(request, [&] {
    ArtifactCall::Files files;
    for (int i = 0; i < count; ++i)
      files.emplace_back(suffixes[i], absl::string_view(contents[i], sizes[i]));
    request->call.SetVariant(variant);
    request->event.outcome = Tallied::kLocal;
    if (!request->Survives(request->call.Check(files))) return false;
    if (request->may_store && request->MayAskDaemon() &&
        request->Survives(request->call.Store(files, nlohmann::json::parse(key_parts)))) {
      request->event.outcome = Tallied::kCompiled;
    }
    return true;
  });
}

// Says why the result does not come from the cache. A `fault` is warned of, once in a process.
CUBIND_EXPORT const char* cubind_adapter_explain(AdapterRequest* request, const char* reason,
                                                 int fault) {
  return AnswerOf(request, [&] {
    const bool may_store = request->may_store;
    if (fault != 0) request->Survives(InvalidRequest(reason));
    request->may_store = may_store;
    request->event.outcome = Tallied::kLocal;
    request->event.reason = reason;
    return nullptr;
  });
}

// Gives up the turn, writes the tally and frees the request. An `outcome` that is not null replaces
// the request's own. It is spelled as in the tally, or is `unused`, for which nothing is written.
CUBIND_EXPORT void cubind_adapter_close(AdapterRequest* request, const char* outcome) {
  AnswerOf(request, [&] {
    if (outcome != nullptr) request->event.outcome = nlohmann::json(outcome).get<Tallied>();
    if (outcome != nullptr && std::string_view(outcome) == "unused") return false;
    if (request->event.outcome == Tallied::kLocal && adapters_fallback.ShouldAskDaemon())
      CountUncached(request->event, "framework", v1::UncachedCalls::REASON_LEFT_ALONE);
    return TallyFinished(request->event);
  });
  const PthreadCancelGuard guard;
  delete request;
}

// Writes 64 hex digits, which the user's processes remember for one another. Returns 0 on failure.
CUBIND_EXPORT int cubind_adapter_digest_file(const char* path, char* hex) {
  const WriteSignalGuard guard;
  return CallGuarded(0, [&] {
    FileIndex index;
    const FileFacts facts =
        FileIndex::Scan(index, std::numeric_limits<uint64_t>::max()).Examine(path);
    return facts.digest ? static_cast<int>(facts.digest->Hex().copy(hex, 2 * Digest::kSize)) : 0;
  });
}

// How many compiles of `bytes` each this process's cgroups have the cores and the free memory for.
CUBIND_EXPORT int cubind_adapter_room_for_compiles(uint64_t bytes) {
  return CallGuarded(0, [&] {
    const Resources resources;
    return static_cast<int>(
        std::min<uint64_t>(resources.UsableCores(), resources.FreeMemory() / bytes));
  });
}

}  // extern "C"
}  // namespace cubind
