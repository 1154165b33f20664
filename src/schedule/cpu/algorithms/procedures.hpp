#pragma once

// What a kernel with branches and running state is written with.

#include <functional>
#include <string>
#include <vector>

#include "schedule/emit/loops.hpp"

namespace plait::schedule::cpu {

/// An integer variable that is never negative.
class Counter {
 public:
  Counter(loop::Builder& builder, const Expr& first)
      : builder_(builder), variable_(builder.variable(builder.index(first))) {}

  /// Its value at this point. Later changes do not reach the expression.
  [[nodiscard]] Expr value() const { return builder_.bind(variable_, {.lowest = 0}); }
  void set(const Expr& value) const { set(builder_.index(value)); }
  void set(Register value) const { builder_.assign(variable_, value); }
  /// Adds 1 if the scalar `flag` is true, without a branch.
  void count(Register flag) const;

 private:
  loop::Builder& builder_;
  Register variable_;
};

/// An integer in memory that is not negative, as an expression.
Expr load_position(loop::Builder& builder, const loop::Address& address);

Register is_less(loop::Builder& builder, const Expr& a, const Expr& b);
Register is_multiple(loop::Builder& builder, const Expr& a, const Expr& divisor);
Register any_lane(loop::Builder& builder, Register flags);

/// One instruction each. Unlike `BinaryOp::min` and `max`, they give `b` if either is NaN.
Register lesser(loop::Builder& builder, Register a, Register b);
Register greater(loop::Builder& builder, Register a, Register b);

/// Lane `i` of the result, which has `count`, is lane `source(i)` of `a` and `b` laid end to end.
Register pick_lanes(loop::Builder& builder, Register a, Register b, int count,
                    const std::function<int(int)>& source);
Register reversed_lanes(loop::Builder& builder, Register x);

/// `while (condition()) body();`
void loop_while(loop::Builder& builder, const std::function<Register()>& condition,
                const std::function<void()>& body);

/// Loops over the vectors that cover [0, `count`), for memory that has room for the whole of the
/// last one. The body gets the position of each lane.
void for_each_padded_vector(loop::Builder& builder, const Expr& count, int lanes,
                            const std::function<void(const Expr&)>& body);

/// A helper's routine, as it is being written.
struct Procedure {
  Library& library;
  loop::Builder builder = {};
  std::vector<loop::Buffer> buffers = {};
  /// They have the bounds of the arguments, so branches that no call takes are left out.
  std::vector<Expr> integers = {};
};

/// `x`, with no bounds to tell one call of a helper from another.
Expr as_any_size(loop::Builder& builder, const Expr& x);

/// Calls the helper that `write` writes. Equal helpers are compiled once.
void call_procedure(Library& library, loop::Builder& caller, std::string name,
                    const std::vector<loop::Address>& buffers, const std::vector<Expr>& integers,
                    const std::function<void(Procedure&)>& write);

/// `KernelWriter::scratch` for memory that grows with the data: a launch of fewer `tasks` than
/// there are threads takes only what its tasks need.
loop::Buffer scratch_for_task(KernelWriter& writer, DType dtype, const Expr& elements,
                              const Expr& tasks);

}  // namespace plait::schedule::cpu
