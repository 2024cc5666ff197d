// For the tests of cubind-gpu-tests. test_loader.py runs each in a process of its own, in the
// repository's root, with CUBIND_ADDRESS naming a daemon.
#pragma once

#include <gmock/gmock.h>

#include "cubind/client.h"
#include "cubind/loader.h"
#include "tests/gpu/must.h"

namespace cubind {

std::string TextOf(const std::string& path);

// The request for a file of kernels/, with no target.
Request KernelRequest(const std::string& file);

// Fails the test unless `module` has a saxpy that agrees with the CPU.
void ExpectRightSaxpy(const Module& module);

// Skipped if there is no GPU.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
};

}  // namespace cubind
