#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/arguments.hpp"
#include "ir/types/bad_index.hpp"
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

/// Calls `visit(offset, place)` for each index of a gather or a scatter: its own offset, and the
/// offset in the first operand that it stands for.
template <class Op, class Visit>
void for_each_index(const Op& op, const Call& call, Visit visit) {
  const Extents& shape = call.operands[0].shape();
  const Array& indices = call.operands[1];
  const std::int64_t extent = shape[op.axis];
  const std::int64_t least = is_signed_integer(indices.dtype()) ? -extent : 0;
  Position place;
  for_each_position(indices.shape(), [&](const Position& position, std::int64_t offset) {
    const std::int64_t index = element(indices, offset).to_integer();
    if (index < least || index >= extent) {
      if (const auto text = ir::explain_bad_index(index, std::to_string(extent))) {
        fail("{}{}", message_prefix(call.origin), *text);
      }
      fail("{}{}: index {} is out of range for an axis of extent {}", message_prefix(call.origin),
           op.name, to_string(element(indices, offset)), extent);
    }
    place = position;
    place[op.axis] = index < 0 ? index + extent : index;
    visit(offset, offset_of(place, shape));
  });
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
  for_each_index(op, call, [&](std::int64_t offset, std::int64_t place) {
    set_element(result, offset, element(call.operands[0], place));
  });
}

void compute(const ir::Scatter& op, const Call& call, Array& result) {
  result = call.operands[0].copy();
  for_each_index(op, call, [&](std::int64_t offset, std::int64_t place) {
    const Scalar update = element(call.operands[2], offset);
    set_element(result, place, op.kind ? apply(*op.kind, element(result, place), update) : update);
  });
}

}  // namespace plait::reference
