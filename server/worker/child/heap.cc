#include "server/worker/child/heap.h"

#ifdef CUBIND_SANITIZED

namespace cubind {
HeapExtent CurrentHeap() { return {}; }
bool MapHeapUpTo(char* /*end*/, bool /*wipe*/) { return false; }
}  // namespace cubind

#else

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "server/worker/child/replaces.h"

namespace cubind {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kAlignment = 16;
constexpr size_t kLargestBlock = size_t{1} << 40;
// Each block follows a word with its size, that word included. A pointer that was moved up for
// alignment follows a word with the distance instead, and this bit.
constexpr size_t kMoved = 1;
constexpr size_t kWord = sizeof(size_t);

// Sizes rise by 16 bytes to 1 KiB, and then by eighths of a power of two.
constexpr size_t kSmall = 1024;
constexpr size_t kSizeCount = 512;

size_t BlockSizeFor(size_t bytes) {
  const size_t needed = bytes + kWord;
  const size_t step = needed <= kSmall ? kAlignment : std::bit_floor(needed - 1) / 8;
  return (needed + step - 1) & ~(step - 1);
}

size_t IndexOfSize(size_t size) {
  if (size <= kSmall) return size / kAlignment;
  const size_t power = std::bit_width(size) - 1;
  return 8 * power + (size >> (power - 3));
}

char* RoundUp(char* address, size_t step) {
  return address + (-reinterpret_cast<uintptr_t>(address) & (step - 1));
}

size_t& WordBefore(void* pointer) { return static_cast<size_t*>(pointer)[-1]; }

// libc remembers the break, and a rewind would make it wrong.
char* MoveBreak(char* wanted) {
  return reinterpret_cast<char*>(syscall(SYS_brk, wanted));  // NOLINT(performance-no-int-to-ptr)
}

bool RaiseBreak(char* end) {
  char* current = MoveBreak(nullptr);
  if (end <= current) return true;
  char* wanted = RoundUp(end, kHugePage) + 4 * kHugePage;
  if (MoveBreak(wanted) != wanted) return false;
  char* first_page = RoundUp(current, kHugePage);
  madvise(first_page, wanted - first_page, MADV_HUGEPAGE);
  return true;
}

struct Pool {
  std::array<void*, kSizeCount> free_blocks;
  char* next;
  char* end;
};

// malloc has no argument to carry these in. The compiler runs on the first thread, whose Pool
// needs no lock. Other threads are rare, and share one.
HeapExtent heap_extent;
Pool first_pool;
Pool shared_pool;
std::atomic_flag extent_lock;
std::atomic_flag shared_pool_lock;
thread_local bool on_first_thread = false;

class SpinLock {
 public:
  explicit SpinLock(std::atomic_flag& flag) : flag_(flag) {
    while (flag_.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  SpinLock(const SpinLock&) = delete;
  ~SpinLock() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

bool Refill(Pool& pool, size_t size) {
  constexpr size_t kLeastRefill = size_t{256} << 10;
  const SpinLock lock(extent_lock);
  char* end = heap_extent.end + std::max(size, kLeastRefill);
  if (!RaiseBreak(end)) return false;
  if (pool.end != heap_extent.end) pool.next = heap_extent.end;
  pool.end = heap_extent.end = end;
  return true;
}

void* TakeBlock(Pool& pool, size_t size) {
  void*& head = pool.free_blocks[IndexOfSize(size)];
  if (void* block = head) {
    head = *static_cast<void**>(block);
    return block;
  }
  if (size > static_cast<size_t>(pool.end - pool.next) && !Refill(pool, size)) {
    errno = ENOMEM;
    return nullptr;
  }
  void* block = pool.next + kWord;
  pool.next += size;
  WordBefore(block) = size;
  return block;
}

[[gnu::noinline]] void* AllocateSlowly(size_t bytes) {
  if (heap_extent.floor == nullptr) {
    heap_extent.floor = MoveBreak(nullptr);
    heap_extent.begin = RoundUp(heap_extent.floor, kHugePage);
    heap_extent.end = heap_extent.begin + kWord;
    on_first_thread = true;
  }
  if (bytes > kLargestBlock) {
    errno = ENOMEM;
    return nullptr;
  }
  if (on_first_thread) return TakeBlock(first_pool, BlockSizeFor(bytes));
  const SpinLock lock(shared_pool_lock);
  return TakeBlock(shared_pool, BlockSizeFor(bytes));
}

void* Allocate(size_t bytes) {
  if (!on_first_thread || bytes > kSmall - kWord) return AllocateSlowly(bytes);
  return TakeBlock(first_pool, BlockSizeFor(bytes));
}

char* BlockOf(void* pointer) {
  const size_t word = WordBefore(pointer);
  return static_cast<char*>(pointer) - ((word & kMoved) != 0 ? word - kMoved : 0);
}

void ReturnBlock(Pool& pool, void* block) {
  void*& head = pool.free_blocks[IndexOfSize(WordBefore(block))];
  *static_cast<void**>(block) = head;
  head = block;
}

}  // namespace

HeapExtent CurrentHeap() { return heap_extent; }

bool MapHeapUpTo(char* end, bool wipe) {
  // Enough for most compiles to touch no new page.
  constexpr size_t kKept = size_t{160} << 20;
  if (!RaiseBreak(end)) return false;
  char* page = RoundUp(end, kHugePage);
  char* limit = wipe ? page : page + kKept;
  if (MoveBreak(nullptr) > limit) MoveBreak(limit);
  if (wipe) std::memset(end, 0, page - end);
  return true;
}

void* ReplacedMalloc(size_t bytes) CUBIND_REPLACES("malloc");
void ReplacedFree(void* pointer) CUBIND_REPLACES("free");
void* ReplacedCalloc(size_t count, size_t size) CUBIND_REPLACES("calloc");
void* ReplacedRealloc(void* pointer, size_t bytes) CUBIND_REPLACES("realloc");
size_t ReplacedUsableSize(void* pointer) CUBIND_REPLACES("malloc_usable_size");
void* ReplacedMemalign(size_t alignment, size_t bytes) CUBIND_REPLACES("memalign");
void* ReplacedAlignedAlloc(size_t alignment, size_t bytes) CUBIND_REPLACES("aligned_alloc");
int ReplacedPosixMemalign(void** pointer, size_t alignment, size_t bytes)
    CUBIND_REPLACES("posix_memalign");

void* ReplacedMalloc(size_t bytes) { return Allocate(bytes); }

void ReplacedFree(void* pointer) {
  if (pointer == nullptr) return;
  if (on_first_thread) return ReturnBlock(first_pool, BlockOf(pointer));
  const SpinLock lock(shared_pool_lock);
  ReturnBlock(shared_pool, BlockOf(pointer));
}

void* ReplacedCalloc(size_t count, size_t size) {
  size_t bytes = 0;
  void* block = Allocate(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
  return block == nullptr ? nullptr : std::memset(block, 0, bytes);
}

size_t ReplacedUsableSize(void* pointer) {
  if (pointer == nullptr) return 0;
  char* block = BlockOf(pointer);
  return block + WordBefore(block) - kWord - static_cast<char*>(pointer);
}

void* ReplacedRealloc(void* pointer, size_t bytes) {
  if (pointer == nullptr) return Allocate(bytes);
  const size_t held = ReplacedUsableSize(pointer);
  if (bytes <= held) return pointer;
  void* larger = Allocate(bytes);
  if (larger == nullptr) return nullptr;
  std::memcpy(larger, pointer, held);
  ReplacedFree(pointer);
  return larger;
}

void* ReplacedMemalign(size_t alignment, size_t bytes) {
  if (alignment <= kAlignment) return Allocate(bytes);
  const bool possible = std::max(alignment, bytes) <= kLargestBlock;
  char* block = static_cast<char*>(Allocate(possible ? bytes + alignment : SIZE_MAX));
  char* aligned = RoundUp(block, alignment);
  if (aligned != block) WordBefore(aligned) = (aligned - block) | kMoved;
  return aligned;
}

void* ReplacedAlignedAlloc(size_t alignment, size_t bytes) {
  return ReplacedMemalign(alignment, bytes);
}

int ReplacedPosixMemalign(void** pointer, size_t alignment, size_t bytes) {
  *pointer = ReplacedMemalign(alignment, bytes);
  return *pointer == nullptr ? ENOMEM : 0;
}

}  // namespace cubind

#endif  // CUBIND_SANITIZED
