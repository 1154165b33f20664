#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loop/program.hpp"

namespace plait::loop {

/// Appends instructions to a routine's body. Where scalars and vectors meet, it splats the scalars.
class Builder {
 public:
  Builder() : blocks_(1) {}

  Buffer new_buffer(DType dtype) { return {next_buffer_++, dtype}; }

  Register literal(Scalar value, int lanes = 1);
  /// `value` with the dtype and lanes of `like`.
  Register literal(const Register& like, double value);
  Register index(const Expr& value, int lanes = 1);
  Register unary(UnaryOp op, Register x);
  Register binary(BinaryOp op, Register a, Register b);
  Register compare(CompareOp op, Register a, Register b);
  Register select(Register condition, Register a, Register b);
  /// `a * b + c`: fused for floats, and two operations for integers.
  Register multiply_add(Register a, Register b, Register c);
  Register dot(Dot op, Register sums, Register words, Register right);
  Register cast(Register x, DType dtype);
  Register bitcast(Register x, DType dtype);
  /// `x` itself, if it has `lanes` already.
  Register splat(Register x, int lanes);
  Register shuffle(Register a, Register b, std::vector<int> lanes);
  Register reduce_lanes(BinaryOp op, Register x);

  Register variable(Register initial);
  void assign(Register variable, Register value);

  /// A new symbol for the value of an i64 register.
  Symbol bind(Register value, sym::Bounds bounds = {});
  void bind(const Symbol& symbol, Register value);
  /// `value` as a single symbol with the same bounds, so that expressions built on it stay small.
  /// A value that varies by lane is left as it is, so that its stride stays known.
  Expr let(const Expr& value);
  /// A new symbol for each lane's number.
  Symbol lanes(int count);

  Register load(Address address, int lanes = 1, std::optional<Register> mask = std::nullopt);
  void store(Address address, Register value, std::optional<Register> mask = std::nullopt);
  Buffer alias(DType dtype, Address start);
  Buffer local(DType dtype, std::int64_t elements);
  Register fetch(Address address);
  Register same_memory(Address left, Address right);

  /// Runs `body` for each index below `count`. A count of 0 or 1 makes no loop.
  void repeat(const Expr& count, const std::function<void(const Expr&)>& body);
  /// Runs `body` for each index in [`begin`, `end`); `begin` is not negative.
  void repeat(const Expr& begin, const Expr& end, const std::function<void(const Expr&)>& body);
  /// Runs `body` until it has assigned false to the variable `condition`; never, if that is false.
  void repeat_while(Register condition, const std::function<void()>& body);
  void when(Register condition, const std::function<void()>& then_body,
            const std::function<void()>& else_body = nullptr);
  /// Branches on `a < b`; emits only one side if that can be decided now.
  void when_less(const Expr& a, const Expr& b, const std::function<void()>& then_body,
                 const std::function<void()>& else_body = nullptr);

  /// Appends an instruction that has no result.
  void emit(Operation operation, std::vector<Register> operands = {});

  /// The body so far. The builder is spent.
  Block finish();

 private:
  Register emit_value(Operation operation, std::vector<Register> operands, DType dtype, int lanes);
  Register emit_lanewise(Operation operation, std::vector<Register> operands, DType dtype);
  Block nested(const std::function<void()>& body);
  [[nodiscard]] int lanes_of(const Expr& value) const;

  std::vector<Block> blocks_;             // The open blocks, innermost last.
  std::map<Symbol, int> vector_symbols_;  // With the lanes of each.
  int next_register_ = 0;
  int next_buffer_ = 0;
};

}  // namespace plait::loop
