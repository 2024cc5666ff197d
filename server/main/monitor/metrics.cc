#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_replace.h"
#include "server/main/monitor/monitor.h"

namespace cubind {
namespace {

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

// Adds metrics whose values are read from the daemon's statistics at each scrape.
class Scrape {
 public:
  explicit Scrape(std::vector<prometheus::MetricFamily>& families) : families_(families) {}

  // A name that ends in `_total` is a counter, and any other a gauge.
  template <typename Number>
  void Add(const std::string& suffix, const char* help, Number value, MetricLabels labels = {}) {
    const std::string name = "cubind_" + suffix;
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter
                                                 : prometheus::MetricType::Gauge;
      family = families_.insert(family, {name, help, type, {}});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

 private:
  std::vector<prometheus::MetricFamily>& families_;
};

void AddDaemonFigures(const v1::StatsReply& stats, Scrape& scrape) {
  scrape.Add("build_info", "The daemon's version.", 1, {{"version", stats.version()}});
  scrape.Add("uptime_seconds", "Time since the daemon started.", stats.uptime_seconds());
  scrape.Add("compiles_total", "Runs of a compiler.", stats.compiles());
  scrape.Add("compile_seconds_total", "Time spent in compilers.", stats.compile_seconds());
  scrape.Add("saved_seconds_total", "Time that hits would have spent in compilers.",
             stats.saved_seconds());
  for (const auto& [engine, count] : stats.compiles_by_engine()) {
    scrape.Add("engine_compiles_total", "Runs of one engine's compiler.", count,
               {{"engine", engine}});
  }
  for (const v1::UncachedCalls& calls : stats.uncached()) {
    const MetricLabels labels = {{"engine", calls.engine()}, {"reason", NameOf(calls.reason())}};
    scrape.Add("uncached_calls_total", "Calls that clients left to the real compiler.",
               calls.count(), labels);
    scrape.Add("uncached_seconds_total", "The time that those calls took.", calls.seconds(),
               labels);
  }
  scrape.Add("questions_total", "Round trips to clients about their files.", stats.questions());
  scrape.Add("queued_compiles", "Compiles waiting for a worker.", stats.queued());
  scrape.Add("workers", "Worker processes alive.", stats.workers());
  scrape.Add("workers_busy", "Worker processes compiling.", stats.busy_workers());
  scrape.Add("workers_limit", "The most worker processes there may be.", stats.max_workers());
  scrape.Add("workers_started_total", "Worker processes started.", stats.workers_started());
  scrape.Add("warm_state_bytes", "The size of the states kept for prefix reuse.",
             stats.warm_state_bytes());
  scrape.Add("warm_starts_total", "Compiles that started from a warm state.", stats.warm_starts());
  scrape.Add("audits_total", "Warm starts that were compiled again plainly.", stats.audits());
  scrape.Add("audit_mismatches_total",
             "Audits that differed. One withdraws every result that was made the same way.",
             stats.audit_mismatches());
  scrape.Add("withdrawals", "Compilers whose results from prefix reuse are withdrawn.",
             stats.withdrawals());
  scrape.Add("cache_bytes", "The size of a local cache.", stats.memory_cache_bytes(),
             {{"tier", "memory"}});
  scrape.Add("cache_bytes", "", stats.disk_cache_bytes(), {{"tier", "disk"}});
  scrape.Add("evictions_total", "Files removed to keep the cache folder's budget.",
             stats.evictions());
}

void AddArtifactFigures(const v1::ArtifactStats& artifacts, Scrape& scrape) {
  scrape.Add("artifact_fetches_total", "Artifacts asked for, such as Triton kernels.",
             artifacts.hits(), {{"result", "hit"}});
  scrape.Add("artifact_fetches_total", "", artifacts.misses(), {{"result", "miss"}});
  scrape.Add("artifact_waits_total", "Fetches that waited for another client.", artifacts.waits());
  scrape.Add("artifact_uploads_total", "Artifacts that clients made.", artifacts.uploads(),
             {{"result", "stored"}});
  scrape.Add("artifact_uploads_total", "", artifacts.refusals(), {{"result", "refused"}});
  scrape.Add("artifact_uploaded_bytes_total", "The size of the Artifacts stored.",
             artifacts.uploaded_bytes());
  scrape.Add("artifact_saved_seconds_total", "Time that Artifact hits would have spent compiling.",
             artifacts.saved_seconds());
}

void AddSharedFigures(const v1::SharedCacheStats& cache, Scrape& scrape) {
  const auto add = [&](const char* name, const char* help, uint64_t value, MetricLabels more = {}) {
    more.push_back({"cache", cache.url()});
    scrape.Add(std::string("shared_cache_") + name, help, value, std::move(more));
  };
  add("up", "0 while the circuit breaker is open.", cache.available() ? 1 : 0);
  add("errors_total", "Operations that failed or timed out.", cache.errors());
  add("reads_total", "Records asked for.", cache.records_read(), {{"result", "found"}});
  add("reads_total", "", cache.records_absent(), {{"result", "absent"}});
  add("reads_total", "", cache.records_rejected(), {{"result", "rejected"}});
  add("writes_total", "Results sent.", cache.writes(), {{"result", "written"}});
  add("writes_total", "", cache.writes_dropped(), {{"result", "dropped"}});
  add("pending_writes", "Results waiting to be written.", cache.writes_pending());
  add("bytes_total", "Bytes moved.", cache.bytes_read(), {{"direction", "read"}});
  add("bytes_total", "", cache.bytes_written(), {{"direction", "written"}});
  add("leases_total", "Leases taken.", cache.leases());
  add("lease_waits_total", "Waits for another daemon's compile.", cache.lease_waits());
}

}  // namespace

struct Metrics::Requests {
  prometheus::Counter& CounterOf(int kind, int tier) {
    return outcomes.Add({{"outcome", OutcomeLabel(kind)}, {"tier", TierLabel(tier)}});
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& outcomes = prometheus::BuildCounter()
                                                          .Name("cubind_requests_total")
                                                          .Help("Requests answered.")
                                                          .Register(registry);
  // By tier, so that a hit looks up no labels.
  std::array<prometheus::Counter*, v1::CacheTier_ARRAYSIZE> successes{};
  std::array<prometheus::Histogram*, v1::CacheTier_ARRAYSIZE> durations{};
};

Metrics::Metrics() : requests_(std::make_unique<Requests>()) {
  const prometheus::Histogram::BucketBoundaries seconds = {
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
      0.25,   0.5,     1,      2.5,   5,      10,    30,   60,    120,  300};
  auto& durations = prometheus::BuildHistogram()
                        .Name("cubind_request_duration_seconds")
                        .Help("Time from a request's arrival to its reply.")
                        .Register(requests_->registry);
  // Series start at zero, or rate() would miss the first of each.
  for (int tier = 0; tier < v1::CacheTier_ARRAYSIZE; ++tier) {
    requests_->successes[tier] = &requests_->CounterOf(0, tier);
    requests_->durations[tier] = &durations.Add({{"tier", TierLabel(tier)}}, seconds);
  }
  for (int kind = 1; kind < v1::ErrorKind_ARRAYSIZE; ++kind) {
    if (v1::ErrorKind_IsValid(kind)) requests_->CounterOf(kind, 0);
  }
}

Metrics::~Metrics() = default;

void Metrics::Observe(const v1::Reply& reply, std::chrono::duration<double> time) {
  (reply.has_error() ? requests_->CounterOf(reply.error().kind(), reply.cache())
                     : *requests_->successes.at(reply.cache()))
      .Increment();
  requests_->durations.at(reply.cache())->Observe(time.count());
}

std::vector<prometheus::MetricFamily> Metrics::Collect(const v1::StatsReply& stats,
                                                       bool ready) const {
  std::vector<prometheus::MetricFamily> families = requests_->registry.Collect();
  Scrape scrape(families);
  scrape.Add("ready", "0 while the daemon starts, warms or drains.", ready ? 1 : 0);
  AddDaemonFigures(stats, scrape);
  AddArtifactFigures(stats.artifacts(), scrape);
  for (const v1::SharedCacheStats& cache : stats.shared_caches()) AddSharedFigures(cache, scrape);
  return families;
}

std::string Metrics::Render(const v1::StatsReply& stats, bool ready) const {
  return prometheus::TextSerializer().Serialize(Collect(stats, ready));
}

StatsdSender::Totals Metrics::Counters(const v1::StatsReply& stats) const {
  StatsdSender::Totals totals;
  for (const prometheus::MetricFamily& family : Collect(stats, /*ready=*/true)) {
    if (family.type != prometheus::MetricType::Counter) continue;
    for (const prometheus::ClientMetric& metric : family.metric) {
      std::string tags;
      for (const auto& [name, value] : metric.label) {
        absl::StrAppend(
            &tags, tags.empty() ? "" : ",", name, ":",
            absl::StrReplaceAll(value, {{",", "_"}, {"|", "_"}, {"#", "_"}, {"\n", "_"}}));
      }
      totals[{family.name, tags}] = metric.counter.value;
    }
  }
  return totals;
}

}  // namespace cubind
