#include "server/worker/fair_shares.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>

namespace cubind::fair_shares_test {
namespace {

// One worker. A job is named by two letters: its tenant's and its client's.
class Queue {
 public:
  void Add(const std::string& job, int times = 1) {
    for (int i = 0; i < times; ++i) {
      shares_.Wait(jobs_.emplace_back(Job{job.substr(0, 1), job}).party());
    }
  }

  std::string Serve() {
    const auto next = std::ranges::min_element(
        jobs_, {}, [&](const Job& job) { return shares_.Rank(job.party()); });
    shares_.Start(next->party());
    shares_.End(next->party());
    std::string name = next->client;
    jobs_.erase(next);
    return name;
  }

 private:
  struct Job {
    std::string tenant;
    std::string client;
    FairShares::Party party() const { return {tenant, client}; }
  };
  FairShares shares_;
  std::list<Job> jobs_;
};

TEST(FairShares, TenantsAlternateHoweverManyClientsTheyHaveAndSoDoTheirClients) {
  Queue queue;
  for (const char* job : {"Ax", "Ay", "Az", "Bx"}) queue.Add(job, 4);
  std::string order;
  for (int i = 0; i < 8; ++i) order += queue.Serve() + " ";
  EXPECT_EQ(order, "Ax Bx Ay Bx Az Bx Ax Bx ");
}

TEST(FairShares, CallersWhoSendOneJobAtATimeDoNotStarveABacklog) {
  Queue queue;
  queue.Add("Ax", 10);
  queue.Add("Bx");
  queue.Add("Cx");
  int backlog_turns = 0;
  for (int i = 0; i < 9; ++i) {
    const std::string job = queue.Serve();
    if (job == "Ax") ++backlog_turns;
    if (job != "Ax") queue.Add(job);
  }
  EXPECT_EQ(backlog_turns, 3);
}

}  // namespace
}  // namespace cubind::fair_shares_test
