#include "formats/onnx/export/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "base/overloaded.hpp"
#include "base/text.hpp"

namespace plait::onnx::writer {
namespace {

std::string key_of(const Array& value) {
  return type_text(value) + std::string(static_cast<const char*>(value.data()), value.bytes());
}

std::string key_of(const std::string& type, const Vars& inputs, const Attributes& attributes) {
  const Overloaded text = {
      [](const Integers& values) { return bracketed(values); },
      [](const Array& value) { return key_of(value); },
      [](const std::shared_ptr<Body>& body) { return fmt::to_string(fmt::ptr(body.get())); },
      [](const auto& value) { return fmt::to_string(value); },
  };
  std::string key = type;
  for (const Var& input : inputs) key += fmt::format(" {}", input.id);
  for (const auto& [name, value] : attributes) key += " " + name + "=" + std::visit(text, value);
  return key;
}

}  // namespace

std::int64_t data_type_of(DType dtype) {
  constexpr std::array<std::int64_t, all_dtypes.size()> numbers = {9,  3,  5,  6,  7, 2, 4,
                                                                   12, 13, 10, 16, 1, 11};
  return numbers.at(static_cast<std::size_t>(dtype));
}

Vars Graph::append(Open& open, Operator op, const std::vector<DType>& dtypes) {
  for (const DType dtype : dtypes) {
    op.outputs.push_back(new_var(dtype));
    open.producers.emplace(op.outputs.back().id, open.body->operators.size());
  }
  return open.body->operators.emplace_back(std::move(op)).outputs;
}

Var Graph::add(const std::string& type, DType dtype, Vars inputs, Attributes attributes) {
  std::string key = key_of(type, inputs, attributes);
  for (const Open& open : open_) {
    if (const auto found = open.known.find(key); found != open.known.end()) return found->second;
  }
  const Var result = add_with_outputs(type, {dtype}, std::move(inputs), std::move(attributes))[0];
  open_.back().known.emplace(std::move(key), result);
  return result;
}

Vars Graph::add_with_outputs(std::string type, const std::vector<DType>& dtypes, Vars inputs,
                             Attributes attributes) {
  // An imported node's name may already end in its type.
  std::string name = label.empty() ? type : label.ends_with(type) ? label : label + "/" + type;
  Operator op = {std::move(type), std::move(inputs), std::move(attributes), {}, std::move(name)};
  return append(open_.back(), std::move(op), dtypes);
}

/// ONNX has no assertion, but an index out of range is an error, which names its node.
void Graph::add_check(std::string name, const Var& fault) {
  const Var table = list({0});
  Open& open = open_.back();
  if (!open.known.emplace(fmt::format("check {}", fault.id), fault).second) return;
  append(open, {"Gather", {table, fault}, {}, {}, std::move(name), true}, {DType::i64});
}

Var Graph::literal(const Array& value) {
  Open& outermost = open_.front();
  const auto [entry, is_new] = outermost.known.try_emplace(key_of(value));
  if (is_new) {
    const Operator op = {"Constant", {}, {{"value", value}}, {}, "Constant"};
    entry->second = append(outermost, op, {value.dtype()})[0];
  }
  return entry->second;
}

Var Graph::list(const Integers& values) {
  return literal(Array::from(values, {std::ssize(values)}));
}

Var Graph::initializer(const std::string& name, const Array& value) {
  const auto [entry, is_new] = stored_.try_emplace({name, identity_of(value)});
  if (is_new) {
    entry->second = new_var(value.dtype());
    initializers_.push_back({entry->second, name, value});
  }
  return entry->second;
}

Var Graph::add_input(DType dtype, std::vector<Extent> shape, std::string name) {
  const Var var = new_var(dtype);
  open_.back().body->inputs.push_back({var, std::move(shape), std::move(name)});
  return var;
}

void Graph::add_output(Var var, std::vector<Extent> shape, std::string name) {
  Body& body = *open_.back().body;
  const auto has_var = [&](const Terminal& other) { return other.var.id == var.id; };
  const auto is_same = [&](const Terminal& other) { return has_var(other) && other.name == name; };
  // Each output needs a tensor of its own, to bear its name.
  const std::optional<Operator> op = producer(var);
  const bool is_own = op && op->type != "Constant" && std::ranges::none_of(body.outputs, has_var);
  const bool is_passed_on = !name.empty() && std::ranges::any_of(body.inputs, is_same);
  if (!is_own && !is_passed_on) var = add_with_outputs("Identity", {var.dtype}, {var})[0];
  body.outputs.push_back({var, std::move(shape), std::move(name)});
}

std::shared_ptr<Body> Graph::nested(const std::function<void()>& build) {
  const std::string outer_label = label;
  open_.emplace_back();
  build();
  std::shared_ptr<Body> body = open_.back().body;
  open_.pop_back();
  label = outer_label;
  return body;
}

Var Graph::in_main(const std::function<Var()>& build) {
  std::vector<Open> inner;
  std::move(open_.begin() + 1, open_.end(), std::back_inserter(inner));
  open_.resize(1);
  const Var result = build();
  std::ranges::move(inner, std::back_inserter(open_));
  return result;
}

std::optional<Operator> Graph::producer(const Var& var) const {
  const Open& open = open_.back();
  const auto found = open.producers.find(var.id);
  if (found == open.producers.end()) return std::nullopt;
  return open.body->operators[found->second];
}

}  // namespace plait::onnx::writer
