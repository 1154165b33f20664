#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backend/llvm/arithmetic.hpp"
#include "sym/expr.hpp"

namespace plait::backend {

/// The i64 vector whose lane `k` is `first + k * step`.
struct Ramp {
  llvm::Value* first = nullptr;
  std::int32_t step = 0;
};

/// Evaluates symbolic expressions, as i64. Sums and products start with the symbols that were bound
/// first, so that all that does not change in a loop can be moved out of it.
class Indices {
 public:
  explicit Indices(IrBuilder& ir) : ir_(ir) {}

  void bind(const sym::Symbol& symbol, llvm::Value* value);
  void bind_lanes(const sym::Symbol& symbol, int count);
  /// What is bound between these two calls may change with each iteration of a loop.
  void enter_loop() { ++depth_; }
  void leave_loop() { --depth_; }
  /// Rises whenever a symbol takes a new value, and so an expression may.
  [[nodiscard]] int rebindings() const { return rebindings_; }

  /// A vector if `expr` varies, unless one `lane` is asked for.
  llvm::Value* evaluate(const sym::Expr& expr, std::optional<int> lane = std::nullopt);
  /// Values whose sum is one lane of the terms of `expr`. Each term that changes in the innermost
  /// loop is one, and all the others are one before them.
  llvm::SmallVector<llvm::Value*> summands(const sym::Expr& expr, int lane);
  /// What `expr` gains from each lane to the next, if that is the same for all.
  [[nodiscard]] std::optional<sym::Expr> lane_stride(const sym::Expr& expr) const;

  /// How far each of `lanes` is from the first, if those are constants.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> lane_distances(const sym::Expr& expr,
                                                                        int lanes) const;

  /// `expr` as a ramp, if its stride is a small constant.
  std::optional<Ramp> as_ramp(const sym::Expr& expr);
  /// Compares in 32-bit lanes, which take half the registers and suit masks of f32.
  llvm::Value* compare(CompareOp op, Ramp a, Ramp b, int lanes);

 private:
  struct Binding {
    llvm::Value* value = nullptr;
    /// Rises in order of binding, with all vectors after all scalars.
    int rank = 0;
    /// In how many loops it may change.
    int depth = 0;
    bool is_lane_number = false;
  };

  [[nodiscard]] int rank_of(const sym::Expr& expr) const;
  [[nodiscard]] int rank_of(const sym::Term& term) const;
  [[nodiscard]] int rank_of(const sym::Atom& atom) const;
  [[nodiscard]] int depth_of(const sym::Term& term) const;
  template <class Part>
  [[nodiscard]] std::vector<const Part*> by_rank(const std::vector<Part>& parts) const;

  llvm::Value* evaluate(const sym::Term& term, std::optional<int> lane);
  llvm::Value* evaluate(const sym::Atom& atom, std::optional<int> lane);

  IrBuilder& ir_;
  std::map<sym::Symbol, Binding> bindings_;
  int next_rank_ = 1;
  int depth_ = 0;
  int rebindings_ = 0;
};

}  // namespace plait::backend
