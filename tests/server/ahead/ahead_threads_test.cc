// Remembered sequences, and guesses beside live requests, with real workers.
#include "server/ahead/job_tracker.h"
#include "tests/support/real_toolkit.h"

namespace cubind::test::ahead {
namespace {

v1::Sequence SequenceOf(int first, int count) {
  v1::Sequence sequence;
  for (int i = first; i < first + count; ++i) sequence.add_steps()->set_signature(absl::StrCat(i));
  return sequence;
}

TEST(History, KeepsTheLongerOfTwoNestedSequences) {
  MemoryStore store(1 << 20);
  SharedCaches shared({});
  History history(store, shared, {});
  for (const int count : {2, 5, 3}) history.Save(SequenceOf(0, count));
  ASSERT_EQ(history.Load().sequences_size(), 1);
  EXPECT_EQ(history.Load().sequences(0).steps_size(), 5);
}

TEST(History, DropsTheOldestSequencesAtEachLimit) {
  MemoryStore store(16 << 20);
  SharedCaches shared({});
  History history(store, shared, {});
  for (int i = 0; i < 260; ++i) history.Save(SequenceOf(2 * i, 2));
  EXPECT_EQ(history.Load().sequences_size(), 256);
  for (int i = 1; i <= 5; ++i) history.Save(SequenceOf(10'000 * i, 4096));
  ASSERT_EQ(history.Load().sequences_size(), 4);
  EXPECT_EQ(history.Load().sequences(0).steps(0).signature(), "50000");
}

// Every path is absent.
class EmptyDisk : public Caller {
  absl::StatusOr<v1::Answer> Ask(const v1::Question& question) override {
    v1::Answer answer;
    for (int i = 0; i < question.candidates_size(); ++i)
      answer.add_verdicts(v1::Answer::VERDICT_MATCH);
    for (int i = 0; i < question.paths_size(); ++i) answer.add_lookups();
    return answer;
  }
  absl::Status Check() override { return absl::OkStatus(); }
};

v1::Request RequestOf(const std::string& job, int number) {
  v1::Request request;
  request.set_verbatim(true);
  request.set_source(absl::StrCat("#if !__has_include(\"absent", number,
                                  ".h\")\n__global__ void kernel", number, "() {}\n#endif\n"));
  request.mutable_job()->set_id(job);
  request.mutable_job()->set_ahead(true);
  return request;
}

TEST(JobTracker, RanksAndGuessesTogetherCompileEachRequestOnce) {
  constexpr int kKernels = 8;
  const TempFolder folder;
  const CompilerOptions options{
      .cache_dir = folder.path(), .toolkits = {RealNvrtc()->files.front()}, .workers = 3};
  Services services(options, NvrtcAlone(), UsualOptions().executable);
  Compiler compiler(services);
  ASSERT_TRUE(compiler.Start().ok());
  JobTracker tracker(compiler);
  for (int i = 0; i < kKernels; ++i) {
    v1::RememberRequest item;
    *item.mutable_request() = RequestOf("earlier", i);
    ASSERT_TRUE(tracker.Remember(item, {}).ok());
  }
  const auto compile = [&](int number) {
    EmptyDisk caller;
    const v1::Request request = RequestOf("present", number);
    const Call call{request, caller};
    JobTracker::Watch job(tracker, call);
    v1::Reply reply = compiler.Compile(job.call());
    job.Answered(reply);
    EXPECT_THAT(reply.image(), testing::HasSubstr(absl::StrCat("kernel", number)));
  };
  compile(0);
  ASSERT_TRUE(Eventually([&] { return services.counters.Read().guesses() > 0; }));
  OnThreads(4, [&](int /*rank*/) {
    for (int i = 0; i < kKernels; ++i) compile(i);
  });
  EXPECT_EQ(services.counters.Read().compiles(), kKernels);
}

}  // namespace
}  // namespace cubind::test::ahead
