#pragma once

#include <deque>
#include <vector>

#include "common/plan/lineup.h"
#include "server/compile/tools.h"
#include "server/compile/workspace.h"

namespace cubind {

// One Plan of a request, and what it came to.
struct Step {
  Plan plan;
  Digest key;
  Outcome outcome;
};

// Makes one request's image in three rounds, each side by side and cached Step by Step: compile
// every program for every arch, link each arch, pack.
class Build {
 public:
  Build(const Call& call, const std::vector<Option>& options, const Lineup& lineup,
        Workspace& workspace, size_t threads)
      : call_(call), options_(options), lineup_(lineup), workspace_(workspace), threads_(threads) {}

  // Stops after a round in which a Step's Entry has failed.
  absl::Status Run(Tools& tools, const Toolkits& toolkits);

  // Those that have an outcome, the first target's compile first and the image's Step last.
  const std::deque<Step>& steps() const { return steps_; }
  bool failed() const;

 private:
  // The code for one Selection: the compile of each program, and then the link, if any.
  using Piece = std::vector<const Step*>;

  absl::Status PlanCompiles();
  absl::Status PlanLinks(Tools& tools, const Toolkits& toolkits);
  absl::Status PlanPack(Tools& tools, const Toolkits& toolkits);
  const Step* AddStep(Plan plan);
  absl::Status RunRound();

  const Call& call_;
  const std::vector<Option>& options_;
  const Lineup& lineup_;
  Workspace& workspace_;
  const size_t threads_;
  std::deque<Step> steps_;
  size_t steps_done_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace cubind
