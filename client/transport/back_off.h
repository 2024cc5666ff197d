// A frozen daemon costs its caller the whole silence limit, and a job may start a process for each
// kernel. So all of a user's processes on a machine share one back-off. After a silence they bypass
// the daemon for a pause. Then one of them probes it with its next call, while the others go on
// bypassing it. The daemon's first message ends the back-off, and more silence doubles the pause.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/base/net/address.h"

namespace cubind {

// The part of one RPC in that back-off. It never waits for another process.
class BackOff {
 public:
  // How long a probe waits for the first sign of life.
  static constexpr std::chrono::milliseconds kProbeLimit{500};

  // Only callers with the same addresses and silence limit share a back-off, because an impatient
  // one learns nothing that holds for the others. `addresses` must outlive this.
  BackOff(const std::vector<Address>& addresses, std::chrono::milliseconds silence_limit)
      : addresses_(addresses), silence_limit_(silence_limit) {}

  // Whether a silence has been found, and no probe has been answered since.
  bool IsOn() const;
  // Whether this RPC may go to the daemon. If the pause is over, the RPC becomes the probe.
  bool TryBegin();
  bool probing() const { return probing_; }

  // The daemon has sent a message, or the RPC has failed at little cost.
  void OnAnswer();
  // The RPC has waited in vain.
  void OnSilence();

 private:
  std::string MarkPath() const;

  const std::vector<Address>& addresses_;
  const std::chrono::milliseconds silence_limit_;
  bool probing_ = false;
};

}  // namespace cubind
