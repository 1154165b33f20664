#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "loop/builder.hpp"
#include "schedule/plan/plan.hpp"
#include "schedule/schedule.hpp"

namespace plait::schedule {

/// What the kernels of one program share.
class Library {
 public:
  explicit Library(const Target& target) : target_(target) {}

  [[nodiscard]] const Target& target() const { return target_; }
  /// The number of threads of the call.
  [[nodiscard]] const Symbol& threads() const { return threads_; }

  /// Each gives a position in `routines`. Equal kernels share one, as do helpers of one name.
  int add_kernel(loop::Routine routine);
  int helper(const std::string& name, const std::function<loop::Routine()>& generate);
  /// Gives the status code.
  int add_failure(Failure failure);

  std::vector<loop::Routine> routines;
  std::vector<Failure> failures;

 private:
  const Target& target_;

  Symbol threads_ = Symbol::bounded("threads", {1, max_threads});
  std::unordered_map<std::string, int> positions_;
};

/// What the host does to run a kernel.
struct KernelLaunch {
  int routine = 0;
  /// The stored values whose memory it takes; then its scratch, if it has any.
  std::vector<Value> buffers;
  /// A multiple of `buffer_alignment`, as what follows it in the workspace must be aligned too.
  std::optional<Expr> scratch_bytes;
  /// Symbols that the host works out first, in order.
  std::vector<std::pair<Symbol, Expr>> definitions;
  std::vector<Expr> integers;
  Expr tasks;
};

/// Some rows of a kernel's root, which is taken as a matrix.
struct Band {
  Symbol begin;
  Symbol end;
};

/// The routine of one kernel, as a generator writes it. Its parameters follow from what it uses.
class KernelWriter {
 public:
  KernelWriter(Library& shared, const Plan& plan, const Kernel& fused)
      : library(shared), kernel(fused), plan_(plan) {}

  Library& library;
  const Kernel& kernel;
  loop::Builder builder;
  /// If set, the routine is a helper, whose tasks compute only these rows.
  std::optional<Band> band;
  /// As in `loop::Routine`.
  int group_size = 0;

  [[nodiscard]] const Symbol& task() const { return task_; }
  [[nodiscard]] const Symbol& worker() const { return worker_; }
  /// Whether the generator may trade a little accuracy for speed.
  [[nodiscard]] bool is_fast() const { return plan_.is_fast(kernel); }
  [[nodiscard]] bool is_output(const Value& value) const;
  [[nodiscard]] bool is_stored(const Value& value) const;

  /// The place of an element of `value`, which is stored or is a view of a stored value.
  loop::Address address_of(const Value& value, const Index& index);
  /// The same element, in the value beneath the views, which need not be stored.
  [[nodiscard]] Element locate(const Value& value, const Index& index) const;

  /// What the epilogue reads and writes of values as large as the anchor, for its element at
  /// `index`.
  std::vector<loop::Address> streamed_by_epilogue(Index index);

  /// Memory that belongs to the running task. On a GPU it belongs to all tasks, and lasts through
  /// the launches of one step. Ask for it before any loop.
  loop::Buffer scratch(DType dtype, const Expr& elements);
  /// Memory that belongs to all tasks, and lasts through the launches of one step, each of which
  /// must ask for the same. Ask for it before any `scratch`.
  loop::Buffer shared_scratch(DType dtype, const Expr& elements);

  /// A symbol for `value`, which does not depend on the task; the host computes it, once.
  Expr on_host(const Expr& value);

  KernelLaunch finish(std::string name, const Expr& tasks);

 private:
  loop::Buffer buffer_of(const Value& stored);

  const Plan& plan_;
  Symbol task_ = Symbol::extent("task");
  Symbol worker_ = Symbol::extent("worker");
  std::vector<std::pair<Value, loop::Buffer>> buffers_;
  std::optional<loop::Buffer> scratch_;
  Symbol scratch_stride_ = Symbol::extent("scratch_stride");
  Expr shared_bytes_;
  Expr scratch_bytes_;  // For each worker.
  std::vector<std::pair<Symbol, Expr>> definitions_;
};

}  // namespace plait::schedule
