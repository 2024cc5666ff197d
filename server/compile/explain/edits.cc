#include "server/compile/explain/edits.h"

#include <algorithm>
#include <cstdint>

namespace cubind {
namespace {

// The items from `old_at` and `new_at` up to the two ends all changed.
void AddRun(size_t old_at, size_t old_end, size_t new_at, size_t new_end,
            std::vector<Edit>& edits) {
  while (old_at < old_end || new_at < new_end) {
    Edit& edit = edits.emplace_back(Edit{.position = new_at});
    if (old_at < old_end) edit.before = old_at++;
    if (new_at < new_end) edit.after = new_at++;
  }
}

}  // namespace

std::vector<Edit> EditsBetween(const Items& before, const Items& after) {
  const size_t start = std::ranges::mismatch(before, after).in1 - before.begin();
  size_t rows = before.size() - start;
  size_t columns = after.size() - start;
  while (rows > 0 && columns > 0 && before[start + rows - 1] == after[start + columns - 1]) {
    --rows;
    --columns;
  }
  std::vector<Edit> edits;
  size_t old_run = 0;
  size_t new_run = 0;
  constexpr size_t kMostCells = size_t{8} << 20;
  if ((rows + 1) * (columns + 1) <= kMostCells) {
    // The longest common subsequence of each pair of tails. The limit keeps it within 16 bits.
    std::vector<uint16_t> table((rows + 1) * (columns + 1));
    const auto common = [&](size_t i, size_t j) -> uint16_t& {
      return table[i * (columns + 1) + j];
    };
    const auto same = [&](size_t i, size_t j) { return before[start + i] == after[start + j]; };
    for (size_t i = rows; i-- > 0;) {
      for (size_t j = columns; j-- > 0;) {
        common(i, j) =
            same(i, j) ? common(i + 1, j + 1) + 1 : std::max(common(i + 1, j), common(i, j + 1));
      }
    }
    for (size_t i = 0, j = 0; i < rows && j < columns;) {
      if (same(i, j)) {
        AddRun(start + old_run, start + i, start + new_run, start + j, edits);
        old_run = ++i;
        new_run = ++j;
      } else {
        ++(common(i + 1, j) >= common(i, j + 1) ? i : j);
      }
    }
  }
  AddRun(start + old_run, start + rows, start + new_run, start + columns, edits);
  return edits;
}

}  // namespace cubind
