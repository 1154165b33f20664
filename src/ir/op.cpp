// What follows from each op's list of fields.

#include "ir/op.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "ir/flatten.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

/// Constants up to this size are compared by value; larger ones would be slow to hash.
constexpr std::int64_t small_constant_elements = 16;

/// The plain parts that every attribute comes down to.
using Part = std::variant<Expr, std::string, const void*>;

struct PartList : Flattener<PartList> {
  std::vector<Part> parts;
  /// Whether regions count by what they compute, and not by their identity.
  bool opens_regions = false;

  using Flattener::add;
  void add(const Expr& value) { parts.emplace_back(value); }
  void add(const std::string& value) { parts.emplace_back(value); }
  template <class T>
  void add(const std::shared_ptr<T>& shared) {
    parts.emplace_back(shared.get());
  }
  void add(const Region& region) {
    if (!opens_regions || !region) {
      parts.emplace_back(region.get());
      return;
    }
    const std::vector<NodePtr>& nodes = region->nodes();
    const auto add_positions = [&](const std::vector<Value>& values) {
      for (const Value& x : values) add(std::ranges::find(nodes, x.node) - nodes.begin());
    };
    add(std::ssize(nodes));
    for (const NodePtr& node : nodes) {
      add(node->op());
      add_positions(node->operands());
    }
    add_positions(region->results());
  }
  void add(const Array& array) {
    add_all(array.dtype(), array.shape());
    if (array.size() > small_constant_elements) {
      parts.emplace_back(array.data());
    } else if (array.size() > 0) {
      add(std::string(static_cast<const char*>(array.data()), array.bytes()));
    }
  }
};

std::vector<Part> parts_of(const Op& op) {
  constexpr std::size_t usual_count = 8;
  PartList list;
  // Their regions are short formulas, and a copy of a graph must merge with the original.
  list.opens_regions =
      std::holds_alternative<Attention>(op) || std::holds_alternative<AttentionBackward>(op);
  list.parts.reserve(usual_count);
  list.add(op);
  return std::move(list.parts);
}

std::string window_text(const Window& window) {
  const auto column = [&](Expr WindowAxis::* member) {
    return "[" +
           join(window, ", ", [&](const WindowAxis& axis) { return to_string(axis.*member); }) +
           "]";
  };
  return fmt::format("{{kernel={}, stride={}, before={}, after={}, dilation={}}}",
                     column(&WindowAxis::kernel), column(&WindowAxis::stride),
                     column(&WindowAxis::before), column(&WindowAxis::after),
                     column(&WindowAxis::dilation));
}

std::string array_text(const Array& array) {
  if (array.size() > small_constant_elements) return "";
  std::vector<Scalar> values(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) values[i] = element(array, i);
  return array.shape().empty() ? to_string(values.front()) : bracketed(values);
}

std::string settings_text(const Attributes& attributes) {
  const auto quoted = [](const std::string& text) { return '"' + text + '"'; };
  const auto value_text = Overloaded{
      [](const Array& array) {
        return array.size() > small_constant_elements ? type_text(array) : array_text(array);
      },
      quoted,
      [&](const std::vector<std::string>& texts) { return "[" + join(texts, ", ", quoted) + "]"; },
  };
  const auto text = [&](const Attribute& attribute) {
    return attribute.name + "=" + std::visit(value_text, attribute.value);
  };
  return attributes.empty() ? "" : "{" + join(attributes, ", ", text) + "}";
}

/// Empty for what is shown elsewhere, and for a flag that is not set.
const auto field_text = Overloaded{
    [](const Expr& value) { return to_string(value); },
    [](BinaryOp kind) { return std::string(to_string(kind)); },
    [](bool flag) { return std::string(flag ? "true" : ""); },
    [](const AxisList& axes) { return axes.empty() ? "" : bracketed(axes); },
    [](const Shape& extents) { return bracketed(extents); },
    [](const Window& window) { return window_text(window); },
    [](const Array& array) { return array_text(array); },
    [](const Attributes& attributes) { return settings_text(attributes); },
    []<class T>(const std::optional<T>& value) {
      return std::string(value ? to_string(*value) : "");
    },
    [](const auto& other) -> std::string {
      if constexpr (std::is_convertible_v<decltype(other), Expr>) return to_string(Expr(other));
      return "";
    },
};

/// Calls `visit` with the name of each field of the type `T`, and the field.
template <class T>
void for_each_field(auto& op, const auto& visit) {
  const auto visit_one = [&]<class Value>(Field<Value> field) {
    if constexpr (std::is_same_v<std::remove_const_t<Value>, T>) visit(field.name, field.value);
  };
  std::visit(
      [&](auto& attributes) {
        attributes.fields(attributes, [&](auto... fields) { (visit_one(fields), ...); });
      },
      op);
}

template <class... Kinds>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

}  // namespace

Expr WindowAxis::output_extent(const Expr& input) const {
  return floor_div(input + before + after - dilation * (kernel - 1) - 1, stride) + 1;
}

AxisList Contract::left_rest(int rank) const {
  return other_axes(rank, joined(left_batch, left_sum));
}

AxisList Contract::right_rest(int rank) const {
  return other_axes(rank, joined(right_batch, right_sum));
}

std::string_view name_of(const Op& op) {
  const auto name = Overloaded{
      [](const Unary& unary) { return to_string(unary.kind); },
      [](const Binary& binary) { return to_string(binary.kind); },
      [](const Compare& compare) { return to_string(compare.kind); },
      [](const Composite& composite) { return std::string_view(composite.kind); },
      [](const Custom& custom) { return std::string_view(custom.kind); },
      [](const auto& other) { return other.name; },
  };
  return std::visit(name, op);
}

std::string attributes_text(const Op& op) {
  if (is_elementwise(op)) return "";
  const auto* weights = std::get_if<Dequantize>(&op);
  std::string text = weights != nullptr ? "format=" + weights->format : "";
  const auto append = [&](std::string_view name, const std::string& value) {
    if (value.empty() || name == "shape") return;
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  };
  std::visit(
      [&](const auto& attributes) {
        attributes.fields(attributes, [&](auto... fields) {
          (append(fields.name, field_text(fields.value)), ...);
        });
      },
      op);
  return text;
}

bool is_elementwise(const Op& op) {
  return is_any_of<Unary, Binary, Compare, Select, Cast, Bitcast>(op);
}

bool is_view(const Op& op) { return is_any_of<Reshape, Expand, Permute, Slice>(op); }

bool is_decomposable(const Op& op) {
  return std::visit([]<class T>(const T&) { return Decomposable<T>; }, op);
}

bool is_control_flow(const Op& op) { return is_any_of<If, While, Scan>(op); }

std::vector<std::pair<std::string_view, Region>> regions_of(const Op& op) {
  std::vector<std::pair<std::string_view, Region>> regions;
  for_each_field<Region>(op, [&](std::string_view name, const Region& region) {
    if (region) regions.emplace_back(name, region);
  });
  return regions;
}

Op with_regions(Op op, const std::function<Region(const Region&)>& change) {
  for_each_field<Region>(op, [&](std::string_view /*name*/, Region& region) {
    if (region) region = change(region);
  });
  return op;
}

std::optional<DType>* compute_type_of(Op& op) {
  std::optional<DType>* found = nullptr;
  for_each_field<std::optional<DType>>(op, [&](auto /*name*/, auto& field) { found = &field; });
  return found;
}

const std::optional<DType>* compute_type_of(const Op& op) {
  return compute_type_of(const_cast<Op&>(op));
}

bool same_op(const Op& a, const Op& b) {
  return a.index() == b.index() && parts_of(a) == parts_of(b);
}

std::size_t hash_op(const Op& op) {
  const auto hash_part = Overloaded{
      [](const Expr& value) { return value.hash(); },
      []<class T>(const T& value) { return std::hash<T>{}(value); },
  };
  std::size_t hash = 0;
  for (const Part& part : parts_of(op)) hash = mix_hash(hash, std::visit(hash_part, part));
  return hash;
}

void collect_symbols(const Op& op, std::set<Symbol>& symbols) {
  for (const Part& part : parts_of(op)) {
    if (const auto* expr = std::get_if<Expr>(&part)) collect_symbols(*expr, symbols);
  }
  for (const auto& [name, region] : regions_of(op)) symbols.merge(free_symbols(*region));
}

}  // namespace plait::ir
