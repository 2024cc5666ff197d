// Joined compiles and audits, with real workers.
#include "engines/nvrtc/plan/compile_plan.h"
#include "server/compile/workspace.h"
#include "server/store/remote/shared_caches.h"
#include "server/store/store.h"
#include "tests/unit/real_toolkit.h"

namespace cubind::engines::nvrtc {
std::unique_ptr<Shortcuts> MakeShortcuts(const ShortcutOptions& options);
}

namespace cubind::test::compiles {
namespace {

class CallerWithoutFiles : public Caller {
  absl::StatusOr<v1::Answer> Ask(const v1::Question&) override { return Cancelled("no files"); }
  absl::Status Check() override { return absl::OkStatus(); }
};

class Compiles : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(services_.tools.AddNamed({RealNvrtc()->files.front()}).ok());
    request_.set_verbatim(true);
  }
  Plan PlanOf(const std::string& source) {
    return PlanCompile(request_, {}, {"k.cu", source},
                       {Arch{}, services_.tools.Of("nvrtc").front()})
        .value();
  }
  v1::StatsReply Stats() const { return services_.counters.Read(); }

  const TempFolder folder_;
  const CompilerOptions options_{.cache_dir = folder_.path(), .workers = 2, .audit_every = 1};
  const std::shared_ptr<Shortcuts> shortcuts_ = engines::nvrtc::MakeShortcuts({1 << 30});
  Services services_{
      options_, {{&engines::nvrtc::GetEngine(), shortcuts_}}, UsualOptions().program};
  v1::Request request_;
  CallerWithoutFiles caller_;
};

TEST_F(Compiles, EqualRequestsOnManyThreadsCompileOnce) {
  Workspace workspace(services_, {}, services_.counters);
  OnThreads(12, [&](int thread) {
    const std::string name = absl::StrCat("kernel", thread % 3);
    const Plan plan = PlanOf(absl::StrCat("extern \"C\" __global__ void ", name, "() {}"));
    const Outcome outcome = workspace.Obtain(plan, *KeyOf(plan, {}), {request_, caller_}).value();
    EXPECT_THAT(outcome.entry->ptx(), testing::HasSubstr(name));
  });
  EXPECT_EQ(Stats().compiles(), 3);
}

TEST_F(Compiles, AnAuditThatDiffersDiscardsTheEntryAndEndsPrefixReuse) {
  Workspace workspace(services_, {}, services_.counters);
  const Plan plan = PlanOf("__global__ void kernel() {}");
  const Digest key = *KeyOf(plan, {});
  const auto obtain = [&] { return workspace.Obtain(plan, key, {request_, caller_}).value(); };
  Outcome outcome = obtain();
  HeaderTexts texts(0);
  ResultCache cache(workspace.stores().Tiers());
  Auditor auditor(services_, services_.counters, texts, cache);

  auditor.Sample(plan, key, {}, outcome);
  ASSERT_TRUE(Eventually([&] { return Stats().audits() == 1; }));
  EXPECT_FALSE(shortcuts_->distrusted);
  EXPECT_EQ(obtain().tier, v1::CACHE_TIER_MEMORY);

  auto wrong = std::make_shared<v1::Entry>(*outcome.entry);
  wrong->mutable_ptx()->back() ^= 1;
  outcome.entry = wrong;
  auditor.Sample(plan, key, {}, outcome);
  ASSERT_TRUE(Eventually([&] { return Stats().audit_mismatches() == 1; }));
  EXPECT_TRUE(shortcuts_->distrusted);
  EXPECT_EQ(obtain().tier, v1::CACHE_TIER_MISS);
}

}  // namespace
}  // namespace cubind::test::compiles
