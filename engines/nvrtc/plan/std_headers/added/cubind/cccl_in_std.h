#pragma once
// Makes CCCL's names members of std. They differ between versions of CCCL and of C++, so they are
// not listed.
namespace cuda {
namespace std {}
}  // namespace cuda
namespace std {
using namespace ::cuda::std;
}  // namespace std
