#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/arguments.hpp"
#include "reference/positions.hpp"
#include "reference/primitives.hpp"

namespace plait::reference {
namespace {

/// Fills `result` from `x`, reading each axis at `starts + position * steps`. Places outside `x`
/// give `outside`, and are an error without it.
void read_strided(const Array& x, const Position& starts, const Position& steps,
                  std::optional<Scalar> outside, Array& result) {
  Position source(starts.size());
  for_each_position(result.shape(), [&](const Position& position, std::int64_t offset) {
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      source[axis] = starts[axis] + position[axis] * steps[axis];
    }
    if (is_inside(source, x.shape())) {
      set_element(result, offset, element(x, offset_of(source, x.shape())));
    } else if (outside) {
      set_element(result, offset, *outside);
    } else {
      fail("the position {} is outside the shape {}", bracketed(source), bracketed(x.shape()));
    }
  });
}

/// The place on an axis of `extent` that `index` stands for, if there is one.
std::optional<std::int64_t> resolve_index(Scalar index, std::int64_t extent) {
  const std::int64_t value = index.to_integer();
  const std::int64_t least = is_signed_integer(index.dtype()) ? -extent : 0;
  if (value < least || value >= extent) return std::nullopt;
  return value < 0 ? value + extent : value;
}

}  // namespace

void compute(const ir::Reshape& /*op*/, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  if (x.size() != result.size()) {
    fail("cannot reshape {} to {}", bracketed(x.shape()), bracketed(result.shape()));
  }
  std::memcpy(result.data(), x.data(), result.bytes());
}

void compute(const ir::Expand& /*op*/, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  Position steps;
  for (const std::int64_t extent : x.shape()) steps.push_back(extent == 1 ? 0 : 1);
  read_strided(x, Position(steps.size(), 0), steps, std::nullopt, result);
}

void compute(const ir::Permute& op, const Call& call, Array& result) {
  result = permuted(call.operands[0], op.order);
}

void compute(const ir::Pad& op, const Call& call, Array& result) {
  Position starts;
  for (const ir::Expr& before : op.before) starts.push_back(call.evaluate(-before));
  const Scalar fill = element(call.operands[1], 0);
  read_strided(call.operands[0], starts, Position(starts.size(), 1), fill, result);
}

void compute(const ir::Slice& op, const Call& call, Array& result) {
  read_strided(call.operands[0], ir::evaluate(op.starts, call.values),
               ir::evaluate(op.steps, call.values), std::nullopt, result);
}

void compute(const ir::Concat& op, const Call& call, Array& result) {
  std::int64_t start = 0;
  Position target;
  for (const Array& part : call.operands) {
    for_each_position(part.shape(), [&](const Position& position, std::int64_t offset) {
      target = position;
      target[op.axis] += start;
      set_element(result, offset_of(target, result.shape()), element(part, offset));
    });
    start += part.shape()[op.axis];
  }
}

void compute(const ir::Gather& op, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  const std::int64_t extent = x.shape()[op.axis];
  Position source;
  for_each_position(result.shape(), [&](const Position& position, std::int64_t offset) {
    const auto index = resolve_index(element(call.operands[1], offset), extent);
    if (!index) {
      fail("{}gather: an index is out of range for an axis of extent {}",
           message_prefix(call.origin), extent);
    }
    source = position;
    source[op.axis] = *index;
    set_element(result, offset, element(x, offset_of(source, x.shape())));
  });
}

}  // namespace plait::reference
