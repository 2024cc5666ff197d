#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cubind/v1/stored.pb.h"

namespace cubind {

// A Recipe, with hashes of its parts so that many can be compared quickly.
struct Sketch {
  explicit Sketch(v1::Recipe from);

  v1::Recipe recipe;
  // Both sorted. `settings` covers the toolkit, options, name expressions and in-memory headers.
  std::vector<size_t> lines;
  std::vector<size_t> settings;
};

// Of the Recipes that it is shown, keeps the one most like its subject, and the latest among
// equals.
class Nearest {
 public:
  explicit Nearest(v1::Recipe subject) : subject_(std::move(subject)) {}

  void Consider(const Sketch& candidate);

  const v1::Recipe& subject() const { return subject_.recipe; }
  // Empty if none was the same kernel, the same file, or half the same text.
  const std::optional<v1::Recipe>& best() const { return best_; }

 private:
  Sketch subject_;
  std::optional<v1::Recipe> best_;
  double distance_ = 0;
};

}  // namespace cubind
