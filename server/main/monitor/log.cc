#include <spdlog/formatter.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "absl/time/time.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"
#include "server/main/monitor/monitor.h"

namespace cubind {
namespace {

// spdlog has no structured fields. It formats a line on the thread that logs it, so LogRequest
// passes the fields to the formatter through this variable.
thread_local const ServedRequest* request_being_logged = nullptr;

void AddRequestFields(const ServedRequest& served, nlohmann::ordered_json& line) {
  constexpr size_t kLongestName = 300;
  const v1::Reply& reply = served.reply;
  line["request_id"] = reply.request_id();
  line["name"] = served.request.name().substr(0, kLongestName);
  line["tenant"] = std::string(served.tenant);
  line["client"] = std::string(served.client);
  line["outcome"] = OutcomeLabel(reply.error().kind());
  line["tier"] = TierLabel(reply.cache());
  line["seconds"] = served.time.count();
  line["key"] = reply.key();
  line["toolkit"] = reply.toolkit();
}

class JsonLines final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const auto level = spdlog::level::to_string_view(message.level);
    nlohmann::ordered_json line;
    line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(message.time),
                                    absl::UTCTimeZone());
    line["level"] = std::string(level.data(), level.size());
    line["message"] = std::string(message.payload.data(), message.payload.size());
    if (request_being_logged != nullptr) AddRequestFields(*request_being_logged, line);
    const std::string text =
        line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n";
    out.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<JsonLines>();
  }
};

}  // namespace

void LogAsJson() { spdlog::set_formatter(std::make_unique<JsonLines>()); }

void LogRequest(const ServedRequest& served) {
  const v1::Reply& reply = served.reply;
  const bool routine = reply.cache() != v1::CACHE_TIER_MISS &&
                       (!reply.has_error() || reply.error().kind() == v1::ERROR_KIND_NOT_CACHED);
  const auto level = routine ? spdlog::level::debug : spdlog::level::info;
  if (!spdlog::should_log(level)) return;
  // The message of a compile error quotes the source, and that of a crash may.
  const v1::ErrorKind kind = reply.error().kind();
  const bool has_cause = reply.has_error() && kind != v1::ERROR_KIND_COMPILE_ERROR &&
                         kind != v1::ERROR_KIND_COMPILER_CRASHED;
  const std::string cause = has_cause ? ": " + WithoutUsersText(reply.error().message()) : "";
  request_being_logged = &served;
  spdlog::log(level, "{} for {}: {} in {:.3f} s (request {}){}", Quoted(served.request.name()),
              std::string(served.client),
              reply.has_error() ? NameOf(reply.error().kind()) : NameOf(reply.cache()),
              served.time.count(), reply.request_id(), cause);
  request_being_logged = nullptr;
}

}  // namespace cubind
