// Joined compiles and audits, with real workers.
#include "server/compile/workspace.h"
#include "server/store/remote/shared_caches.h"
#include "server/store/memory_store.h"
#include "tests/unit/real_toolkit.h"

namespace cubind::test::compiles {
namespace {

class CallerWithoutFiles : public Caller {
  absl::StatusOr<v1::Answer> Ask(const v1::Question&) override { return Cancelled("no files"); }
  absl::Status Check() override { return absl::OkStatus(); }
};

class Compiles : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(toolkits_.AddNamed({RealToolkit()->files.nvrtc}).ok());
    request_.set_verbatim(true);
  }

  Plan PlanOf(const std::string& source) {
    return PlanCompile(request_, {}, {"k.cu", source}, {Arch{}, toolkits_.Current().front()})
        .value();
  }

  v1::StatsReply Stats() const {
    v1::StatsReply stats = counters_.Read();
    states_.Report(stats);
    return stats;
  }

  const TempFolder folder_;
  const Limits limits_{};
  SharedCaches shared_{{}};
  WorkerPool pool_{{.worker = UsualOptions(), .max_workers = 2}};
  ToolkitRegistry toolkits_{pool_};
  Counters counters_;
  RecipeBook recipes_{folder_.path(), 1 << 20, {}};
  WarmStates states_{1 << 30};
  const Machine machine_{limits_, shared_, pool_, toolkits_, counters_, recipes_, states_, 1};
  MemoryStore memory_{1 << 20};
  const std::vector<Tier> tiers_ = {{v1::CACHE_TIER_MEMORY, &memory_}};
  FileIndex files_;
  v1::Request request_;
  CallerWithoutFiles caller_;
};

TEST_F(Compiles, EqualRequestsOnManyThreadsCompileOnce) {
  Workspace workspace(machine_, files_, tiers_);
  OnThreads(12, [&](int thread) {
    const std::string name = absl::StrCat("kernel", thread % 3);
    const Plan plan = PlanOf(absl::StrCat("extern \"C\" __global__ void ", name, "() {}"));
    const Outcome outcome = workspace.Obtain(plan, KeyOf(plan, {}), {request_, caller_}).value();
    EXPECT_THAT(outcome.entry->ptx(), testing::HasSubstr(name));
  });
  EXPECT_EQ(Stats().compiles(), 3);
}

TEST_F(Compiles, AnAuditThatDiffersDiscardsTheEntryAndEndsPrefixReuse) {
  Workspace workspace(machine_, files_, tiers_);
  const Plan plan = PlanOf("__global__ void kernel() {}");
  const Digest key = KeyOf(plan, {});
  const auto obtain = [&] { return workspace.Obtain(plan, key, {request_, caller_}).value(); };
  Outcome outcome = obtain();
  HeaderTexts texts(0);
  ResultCache cache(tiers_);
  Auditor auditor(machine_, texts, cache);

  auditor.Sample(plan, key, {}, outcome);
  ASSERT_TRUE(Eventually([&] { return Stats().audits() == 1; }));
  EXPECT_TRUE(states_.enabled());
  EXPECT_EQ(obtain().tier, v1::CACHE_TIER_MEMORY);

  auto wrong = std::make_shared<v1::Entry>(*outcome.entry);
  wrong->mutable_ptx()->back() ^= 1;
  outcome.entry = wrong;
  auditor.Sample(plan, key, {}, outcome);
  ASSERT_TRUE(Eventually([&] { return Stats().audit_mismatches() == 1; }));
  EXPECT_FALSE(states_.enabled());
  EXPECT_EQ(obtain().tier, v1::CACHE_TIER_MISS);
}

}  // namespace
}  // namespace cubind::test::compiles
