#pragma once

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {

/// Insertion is quadratic, so it keeps no more than these, of lines whose positions fit an i32.
inline constexpr std::int64_t most_inserted = 256;
inline constexpr std::int64_t longest_inserted_line = 1 << 24;

/// Finds the `count` least keys of several lines at once, with a lane for each and no branch.
class InsertionSort {
 public:
  InsertionSort(KernelWriter& writer, DType keys, const Expr& count, int lanes);

  /// `key_at` gives the lines' keys at a position.
  void sort(const Expr& length, const std::function<Register(const Expr&)>& key_at) const;
  /// Afterwards: where each line has its key of that `rank`, as i64.
  [[nodiscard]] Register position(const Expr& rank) const;

 private:
  struct Entry {
    Register key;
    Register position;
  };

  [[nodiscard]] Entry variables(const Entry& first) const;
  void assign(const Entry& to, const Entry& from) const;
  [[nodiscard]] Entry load(const Expr& slot) const;
  void store(const Expr& slot, const Entry& entry) const;
  [[nodiscard]] Entry exchange(Register key, const Entry& moving, const Entry& own) const;

  loop::Builder& builder_;
  Expr count_;
  int lanes_;
  Expr lane_;
  Expr slots_;
  loop::Buffer keys_;
  loop::Buffer positions_;
};

}  // namespace plait::schedule::cpu
