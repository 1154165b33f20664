// Sequences and optionals. A sequence is a list of values for as long as its length and the
// positions in it are constants, and otherwise a tensor list.

#include <algorithm>

#include "base/limits.hpp"
#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/control/control.hpp"
#include "formats/onnx/ops/movement/concat.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/sequences/iteration.hpp"
#include "formats/onnx/sequences/split.hpp"
#include "formats/onnx/sequences/tensor_list.hpp"

namespace plait::onnx {
namespace {

/// Each element that SequenceMap unrolls is compiled by itself. A loop over elements of different
/// shapes has no gradient and no standalone library, so for those it is the last resort.
constexpr std::size_t most_mapped_apart = 16;
constexpr std::size_t most_ragged_mapped_apart = 256;

const Item& sequence_input(Call& call) {
  const Item& item = call.item(0);
  if (!is_sequence(item)) fail("input 0 must be a sequence");
  return item;
}

Expr length_of(const Item& sequence) {
  const auto* list = sequence.as<Values>();
  return list != nullptr ? std::ssize(*list) : sequence.as<TensorList>()->length();
}

/// The elements, if their number is a constant and they need no work to find.
std::optional<Values> listed(Call& call, const Item& sequence) {
  if (const auto* list = sequence.as<Values>()) return *list;
  const TensorList& tensor_list = *sequence.as<TensorList>();
  const std::optional<std::int64_t> length = tensor_list.length().constant();
  if (!length || *length > longest_list || is_ragged(tensor_list.layout)) return std::nullopt;
  Values list;
  for (std::int64_t i = 0; i < *length; ++i) {
    list.push_back(element_at(call, tensor_list, ir::from_extent(i)));
  }
  return list;
}

/// `position`, as a constant if it chooses among elements of different ranks.
Value position_in(Call& call, const Item& sequence, const Value& stated) {
  if (!is_integer(stated.dtype())) fail("the position is {}", to_string(stated.type()));
  Value position = cast(single(stated), DType::i64);
  const auto* list = sequence.as<Values>();
  const auto differs = [&](const Value& x) { return x.rank() != list->front().rank(); };
  if (list == nullptr || std::ranges::none_of(*list, differs)) return position;
  return ir::from_extent(call.decide(position, "the position chooses among different ranks"));
}

/// `sequence` with `added` in the place of `removed` elements from `start` on.
Item spliced(Call& call, const Item& sequence, const Expr& start, int removed,
             const Values& added) {
  const Expr length = length_of(sequence);
  if (length == 0) return Item(added);
  if (const std::optional<Values> list = start.constant() ? listed(call, sequence) : std::nullopt) {
    return Item(ir::joined(ir::joined(ir::first_of(*list, start.offset()), added),
                           ir::rest_of(*list, start.offset() + removed)));
  }
  if (start == length) return chained(sequence, Item(added));
  const TensorList tensor_list = tensor_list_of(sequence);
  const Item head(part_of_list(call, tensor_list, 0, start));
  const Item tail(part_of_list(call, tensor_list, start + removed, length - start - removed));
  return chained(chained(head, Item(added)), tail);
}

Items sequence_empty(Call& call) {
  to_dtype(call.integer("dtype", 1));
  return {Item(Values{})};
}

Items sequence_insert(Call& call) {
  const Item& sequence = sequence_input(call);
  Expr start = length_of(sequence);
  if (const std::optional<Value> stated = call.optional_input(2)) {
    start = settle_position(call, position_in(call, sequence, *stated), start, 0);
  }
  return {spliced(call, sequence, start, 0, {call.input(1)})};
}

Items sequence_erase(Call& call) {
  const Item& sequence = sequence_input(call);
  const Value stated = call.optional_input(1).value_or(ir::from_extent(-1));
  const Value position = position_in(call, sequence, stated);
  return {spliced(call, sequence, settle_position(call, position, length_of(sequence), 1), 1, {})};
}

bool have_one_type(const Values& list) {
  return std::ranges::all_of(list, [&](const Value& x) { return x.type() == list.front().type(); });
}

Value element_of(Call& call, const Item& sequence, const Value& stated) {
  const Value position = position_in(call, sequence, stated);
  const auto* list = sequence.as<Values>();
  const auto settled = [&] { return settle_position(call, position, length_of(sequence), 1); };
  if (list != nullptr && call.known_number(position)) return (*list)[settled().offset()];
  if (sequence.split && (list == nullptr || !have_one_type(*list))) {
    return part_at(call, *sequence.split, settled());
  }
  return element_at(call, tensor_list_of(sequence), position);
}

Items split_to_sequence(Call& call) {
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const Expr& total = x.shape()[axis];
  const std::optional<Value> split = call.optional_input(1);
  // The specification ignores keepdims beside a split, but PyTorch's unbind has both.
  const bool gives_slices = !split || (split->rank() == 0 && call.known_number(*split) == 1);
  if (!call.flag("keepdims", true) && gives_slices) return {Item(unstacked(move_axis(x, axis, 0)))};

  if (split && split->rank() > 0) return {split_by_lengths(call, x, axis, *split)};
  // No part is longer than an array can be, and a larger divisor could overflow.
  const auto bounded = [](const Value& size) {
    return min(cast(size, DType::i64), ir::from_extent(most_array_bytes));
  };
  const Expr size = split ? call.extent(bounded(*split), "split", 1) : 1;
  if (mod(total, size) != 0) return {split_evenly(call, x, axis, size)};
  Shape shape = x.shape();
  shape[axis] = size;
  shape.insert(shape.begin() + axis, floor_div(total, size));
  return {Item(unstacked(move_axis(reshape(x, shape), axis, 0)))};
}

Value concat_from_sequence(Call& call) {
  const Item& sequence = sequence_input(call);
  const bool is_new = call.flag("new_axis");
  call.require(Relation::less_equal, 1, length_of(sequence), "the sequence is empty");
  if (const std::optional<Split>& split = sequence.split; split && !is_new) {
    if (settle_axis(call.integer("axis"), split->whole.rank()) == split->axis) return split->whole;
  }
  if (const auto* tensor_list = sequence.as<TensorList>()) {
    const int rank = static_cast<int>(tensor_list->layout.extents.size()) + (is_new ? 1 : 0);
    const int axis = settle_axis(call.integer("axis"), rank);
    return is_new ? move_axis(stacked(call, *tensor_list), 0, axis)
                  : concatenated(call, *tensor_list, axis);
  }
  Values parts = *sequence.as<Values>();
  if (!is_new) return concat_parts(call, parts, call.integer("axis"));
  const int axis = settle_axis(call.integer("axis"), parts.front().rank() + 1);
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

/// Whether `sequence` is a list of at most `most` elements.
bool is_short_list(const Item& sequence, std::size_t most) {
  return sequence.as<Values>() != nullptr && sequence.as<Values>()->size() <= most;
}

bool has_several_shapes(const Item& item) {
  if (const auto* list = item.as<Values>()) return !have_one_type(*list);
  return item.as<TensorList>() != nullptr && is_ragged(item.as<TensorList>()->layout);
}

Items sequence_map(Call& call) {
  const GraphProto& body = call.graph("body");
  const Expr length = length_of(sequence_input(call));
  Items inputs;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    const Item& input = inputs.emplace_back(call.item(i));
    if (!is_sequence(input)) continue;
    call.require(Relation::equal, length_of(input), length, "the lengths of the sequences");
  }
  const auto step = [&](Call& inner, const Value& number, const Items&, const Values&) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (is_sequence(argument)) argument = element_of(inner, argument, number);
    }
    return BodyResults{{}, tensors_of(inner.run(body, arguments), "an output of its body")};
  };
  const Iteration iteration = {
      call.extent_value(length), ir::scalar(DType::boolean, 1), {}, body.outputs.size(), step};
  const std::string reason = "the length of the sequence must be constant";
  const auto has_at_most = [&](std::size_t most) {
    return std::ranges::any_of(inputs, [&](const Item& x) { return is_short_list(x, most); });
  };
  const auto is_too_ragged = [&](const Items& items) {
    return has_at_most(most_ragged_mapped_apart) && std::ranges::any_of(items, has_several_shapes);
  };
  if (!has_at_most(most_mapped_apart) && !is_too_ragged(inputs)) {
    const ir::Effects before = call.effects();
    Items results = iterate(call, iteration).yielded;
    if (!is_too_ragged(results)) return results;
    call.effects() = before;
  }
  return unrolled(call, iteration, reason).yielded;
}

Items optional_op(Call& call) {
  call.ignore("type");
  return {call.item(0)};
}

Value optional_has_element(Call& call) {
  const Item& item = call.item(0);
  return item.is_present.value_or(ir::scalar(DType::boolean, item.is_absent() ? 0 : 1));
}

Items optional_get_element(Call& call) {
  const Expr count = call.extent(optional_has_element(call), "elements");
  call.require(Relation::less_equal, 1, count, "the optional is empty");
  Item element = call.item(0);
  element.is_present.reset();
  return {element};
}

}  // namespace

OpRows sequence_ops() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional_op},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt",
       [](Call& call) { return element_of(call, sequence_input(call), call.input(1)); }},
      {"SequenceConstruct", [](Call& call) { return Items{Item(call.all_inputs())}; }},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Call& call) { return call.extent_value(length_of(sequence_input(call))); }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace plait::onnx
