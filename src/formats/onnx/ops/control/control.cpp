// Loop and Scan, and the rows of all control flow.

#include "formats/onnx/ops/control/control.hpp"

#include <algorithm>
#include <map>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/proto/order.hpp"
#include "formats/onnx/sequences/iteration.hpp"
#include "formats/onnx/sequences/tensor_list.hpp"

namespace plait::onnx {
namespace {

using ir::first_of;
using ir::joined;
using ir::rest_of;

/// Exporters write a loop that has no count with INT64_MAX.
constexpr std::int64_t meant_as_endless = std::int64_t{1} << 62;

Items items_of(const Values& values) { return {values.begin(), values.end()}; }

/// What all steps yielded for the output of the body that is `stated`.
Value scan_output(Call& call, const Item& sequence, const ValueInfoProto& stated) {
  const std::vector<Dimension> dimensions = stated.shape.value_or(std::vector<Dimension>{});
  const auto* list = sequence.as<Values>();
  if (list == nullptr || !list->empty()) return stacked(call, tensor_list_of(sequence), dimensions);
  if (stated.data_type == 0) fail("its body cannot run, and \"{}\" has no type", stated.name);
  ir::Type type = {to_dtype(stated.data_type), {0}};
  for (const Dimension& dimension : dimensions) {
    type.shape.emplace_back(std::max<std::int64_t>(dimension.value, 0));
  }
  return ir::zeros(type);
}

/// The last carried items, then the stacked tensors: those of the last outputs of `body`.
Items loop_outputs(Call& call, Iterated done, const GraphProto& body) {
  const std::size_t first = body.outputs.size() - done.yielded.size();
  for (std::size_t i = 0; i < done.yielded.size(); ++i) {
    done.carried.emplace_back(scan_output(call, done.yielded[i], body.outputs[first + i]));
  }
  return std::move(done.carried);
}

std::size_t count_yields(const GraphProto& body, std::size_t others) {
  if (body.outputs.size() >= others) return body.outputs.size() - others;
  fail("its body must have at least {} outputs, not {}", others, body.outputs.size());
}

std::optional<Value> trip_count(Call& call) {
  const std::optional<Value> stated = call.optional_input(0);
  if (!stated) return std::nullopt;
  if (!is_integer(stated->dtype())) fail("the trip count is {}", to_string(stated->type()));
  Value count = max(cast(single(*stated), DType::i64), 0);
  if (call.known_number(count).value_or(0) >= meant_as_endless) return std::nullopt;
  return count;
}

/// The positions of the carried sequences to which `body` appends a tensor, and does nothing else.
std::vector<std::size_t> find_appended(const GraphProto& body, const Items& initial) {
  std::map<std::string_view, int> uses;
  for (const GraphProto* graph : graphs_within(body)) {
    for (const ValueInfoProto& output : graph->outputs) ++uses[output.name];
    for (const NodeProto& node : graph->nodes) {
      for (const std::string_view name : node.inputs) ++uses[name];
    }
  }
  const std::vector<const ValueInfoProto*> inputs = inputs_of(body, false);
  std::vector<std::size_t> appended;
  for (std::size_t i = 0; i < initial.size() && 2 + i < inputs.size(); ++i) {
    const std::string_view before = inputs[2 + i]->name;
    const std::string_view after = body.outputs[1 + i].name;
    const auto appends = [&](const NodeProto& node) {
      return node.domain.empty() && node.op_type == "SequenceInsert" && node.inputs.size() == 2 &&
             node.inputs[0] == before && node.outputs == std::vector{after};
    };
    if (is_sequence(initial[i]) && uses[before] == 1 && uses[after] == 1 &&
        std::ranges::any_of(body.nodes, appends)) {
      appended.push_back(i);
    }
  }
  return appended;
}

/// The step's number and the condition have rank 0, but some bodies declare them with rank 1.
Items as_declared(Items arguments, const GraphProto& body) {
  const std::vector<const ValueInfoProto*> inputs = inputs_of(body, false);
  for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 2); ++i) {
    const auto& shape = inputs[i]->shape;
    if (shape && shape->size() == 1) arguments[i] = reshape(*arguments[i].as<Value>(), {1});
  }
  return arguments;
}

Items loop_op(Call& call) {
  const GraphProto& body = call.graph("body");
  const Value truth = ir::scalar(DType::boolean, 1);
  const bool has_condition = !call.item(1).is_absent();
  Iteration iteration = {trip_count(call), has_condition ? condition_of(call.item(1)) : truth};
  for (std::size_t i = 2; i < call.input_count(); ++i) iteration.initial.push_back(call.item(i));
  const std::size_t carried = iteration.initial.size();
  const std::size_t scan_outputs = count_yields(body, 1 + carried);

  // What is only appended is yielded instead: a scan can stack that, and it has a gradient.
  const std::vector<std::size_t> appended = find_appended(body, iteration.initial);
  for (const std::size_t i : appended) iteration.initial[i] = Item(Values{});
  iteration.yields = scan_outputs + appended.size();

  iteration.step = [&](Call& inner, const Value& number, const Items& items, const Values&) {
    const Items outputs = inner.run(body, as_declared(joined(Items{number, truth}, items), body));
    BodyResults step = {rest_of(first_of(outputs, 1 + carried), 1),
                        tensors_of(rest_of(outputs, 1 + carried), "a scan output")};
    for (const std::size_t i : appended) {
      step.yielded.push_back(std::get<Values>(step.carried[i].content).front());
      step.carried[i] = Item(Values{});
    }
    // The specification has a counted loop without a condition ignore that of its body.
    if (has_condition || !iteration.count) step.proceeds = condition_of(outputs.front());
    return step;
  };
  Iterated done = iterate(call, iteration);
  for (std::size_t k = 0; k < appended.size(); ++k) {
    done.carried[appended[k]] = chained(call.item(2 + appended[k]), done.yielded[scan_outputs + k]);
  }
  done.yielded.resize(scan_outputs);
  return loop_outputs(call, std::move(done), body);
}

/// Scans axis 0 of `scanned`, and stacks along axis 0.
Values plain_scan(Call& call, const GraphProto& body, const Values& initial, Values scanned) {
  const Expr length = scanned.front().shape()[0];
  for (Value& x : scanned) {
    call.require(Relation::equal, x.shape()[0], length, "the lengths of the scanned inputs");
    x = slice(x, 0, 0, length);
  }
  const auto step = [&](Call& inner, const Value&, const Items& items, const Values& slices) {
    const Items outputs = inner.run(body, joined(items, items_of(slices)));
    return BodyResults{first_of(outputs, initial.size()),
                       tensors_of(rest_of(outputs, initial.size()), "a scan output")};
  };
  const Iteration iteration = {call.extent_value(length),
                               ir::scalar(DType::boolean, 1),
                               items_of(initial),
                               count_yields(body, initial.size()),
                               step,
                               scanned};
  return tensors_of(loop_outputs(call, iterate(call, iteration), body), "a state");
}

/// A list with an entry for each scanned input or output, all 0 by default.
Integers settings_for_each(Call& call, std::string_view name, std::size_t count) {
  Integers settings = call.integers(name, Integers(count, 0));
  require_length(settings.size(), count, name);
  return settings;
}

Value directed(const Value& x, std::int64_t direction) {
  if (direction != 0 && direction != 1) fail("a direction is 0 or 1, not {}", direction);
  return direction == 0 ? x : flip(x, 0);
}

std::size_t count_states(Call& call, const Values& inputs) {
  const std::int64_t scanned = call.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) {
    fail("num_scan_inputs must be from 1 to {}, not {}", inputs.size(), scanned);
  }
  return inputs.size() - scanned;
}

/// Opset 8: every tensor has a batch axis first, and each example may have a length of its own.
Values batched_scan(Call& call, const GraphProto& body) {
  Values inputs = {call.input(1)};
  while (1 + inputs.size() < call.input_count()) inputs.push_back(call.input(1 + inputs.size()));
  const std::size_t states = count_states(call, inputs);
  const Integers directions = settings_for_each(call, "directions", inputs.size() - states);
  for (std::size_t i = 0; i < inputs.size(); ++i) require_rank(inputs[i], i < states ? 1 : 2);
  const Expr batch = inputs.back().shape()[0];
  const Expr longest = inputs.back().shape()[1];
  const std::optional<Value> lengths = call.optional_input(0);
  if (lengths) require_rank(*lengths, 1, 1);

  const auto example = [&](Call& inner, const Value&, const Items&, const Values& slices) {
    const Expr length = lengths ? inner.extent(slices.back(), "sequence_lens") : longest;
    Values scanned;
    for (std::size_t i = states; i < inputs.size(); ++i) {
      scanned.push_back(directed(slice(slices[i], 0, 0, length), directions[i - states]));
    }
    Values outputs = plain_scan(inner, body, first_of(slices, states), scanned);
    for (std::size_t i = states; i < outputs.size(); ++i) {
      const Shape none(outputs[i].rank(), 0);
      const Shape after = joined({longest - outputs[i].shape()[0]}, rest_of(none, 1));
      outputs[i] = pad_or_slice(outputs[i], none, after, like(outputs[i], 0));
    }
    return BodyResults{{}, outputs};
  };
  const Iteration iteration = {call.extent_value(batch),
                               ir::scalar(DType::boolean, 1),
                               {},
                               body.outputs.size(),
                               example,
                               lengths ? joined(inputs, {*lengths}) : inputs};
  return tensors_of(loop_outputs(call, iterate(call, iteration), body), "an output");
}

Values scan_op(Call& call) {
  const GraphProto& body = call.graph("body");
  if (call.opset() < 9) return batched_scan(call, body);
  const Values inputs = call.all_inputs();
  const std::size_t states = count_states(call, inputs);
  Values scanned = rest_of(inputs, states);
  const Integers input_axes = settings_for_each(call, "scan_input_axes", scanned.size());
  const Integers input_ways = settings_for_each(call, "scan_input_directions", scanned.size());
  for (std::size_t i = 0; i < scanned.size(); ++i) {
    const int axis = settle_axis(input_axes[i], scanned[i].rank());
    scanned[i] = directed(move_axis(scanned[i], axis, 0), input_ways[i]);
  }
  Values outputs = plain_scan(call, body, first_of(inputs, states), scanned);
  const std::size_t yields = outputs.size() - states;
  const Integers output_axes = settings_for_each(call, "scan_output_axes", yields);
  const Integers output_ways = settings_for_each(call, "scan_output_directions", yields);
  for (std::size_t i = 0; i < yields; ++i) {
    Value& y = outputs[states + i];
    y = move_axis(directed(y, output_ways[i]), 0, settle_axis(output_axes[i], y.rank()));
  }
  return outputs;
}

}  // namespace

Value condition_of(const Item& item) {
  const auto* x = item.as<Value>();
  if (x == nullptr || x->dtype() != DType::boolean) fail("a condition must be a bool");
  return single(*x);
}

bool is_sequence(const Item& item) {
  return item.as<Values>() != nullptr || item.as<TensorList>() != nullptr;
}

Values tensors_of(const Items& items, std::string_view what) {
  Values tensors;
  tensors.reserve(items.size());
  for (const Item& item : items) {
    const auto* tensor = item.as<Value>();
    if (tensor == nullptr) fail("{} must be a tensor", what);
    tensors.push_back(*tensor);
  }
  return tensors;
}

OpRows control_ops() { return {{"If", if_op}, {"Loop", loop_op}, {"Scan", scan_op}}; }

}  // namespace plait::onnx
