#include "transform/narrow/weight_channels.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "ir/control/control.hpp"

namespace plait::transform {
namespace {

using ir::AxisList;
using ir::Value;

/// A value whose channels run `along` these axes.
struct Reading {
  Value value;
  AxisList along;
};
using Readings = std::vector<Reading>;

Readings read_by_product(const ir::Node& node) {
  const std::vector<Value>& operands = node.operands();
  if (const auto* op = node.as<ir::Contract>()) {
    return {{operands[0], op->left_sum}, {operands[1], op->right_sum}};
  }
  if (node.as<ir::Conv>() == nullptr) return {};
  return {{operands[1], ir::axis_range(0, operands[1].rank() - 1)}};
}

Readings read_by_gather(const ir::Node& node) {
  const auto* op = node.as<ir::Gather>();
  if (op == nullptr) return {};
  const Value& table = node.operands().front();
  return {{table, ir::other_axes(table.rank(), {op->axis})}};
}

/// For each axis, the product of the extents before it; and then that of all. Likely values serve
/// for symbols, since any channels give right results.
std::vector<double> counts_before(const ir::Shape& shape) {
  std::vector<double> counts = {1};
  counts.reserve(shape.size() + 1);
  for (const ir::Expr& extent : shape) {
    counts.push_back(counts.back() * likely_count(extent));
  }
  return counts;
}

/// The axes of `source` of which a reshape puts any part into the axes of `reading`.
AxisList axes_before_reshape(const Reading& reading, const Value& source) {
  const std::vector<double> before = counts_before(source.shape());
  const std::vector<double> after = counts_before(reading.value.shape());
  AxisList axes;
  for (int i = 0; i < source.rank(); ++i) {
    const auto overlaps = [&](int j) {
      return std::max(before[i], after[j]) < std::min(before[i + 1], after[j + 1]);
    };
    if (std::ranges::any_of(reading.along, overlaps)) axes.push_back(i);
  }
  return axes;
}

/// The operands whose elements the producer of the value only moves or casts.
Readings sources_of(const Reading& reading) {
  const Value& x = reading.value;
  if (const auto* op = x.as<ir::Permute>()) {
    return {{x.operand(0), ir::pick(op->order, reading.along)}};
  }
  if (x.as<ir::Reshape>() != nullptr) {
    return {{x.operand(0), axes_before_reshape(reading, x.operand(0))}};
  }
  if (is_view(x.node->op()) || x.as<ir::Pad>() != nullptr || x.as<ir::Cast>() != nullptr) {
    return {{x.operand(0), reading.along}};
  }
  Readings parts;
  if (x.as<ir::Concat>() == nullptr) return parts;
  parts.reserve(x.node->operands().size());
  for (const Value& part : x.node->operands()) parts.push_back({part, reading.along});
  return parts;
}

/// If the value is a constant, or reshapes of one. It has the constant's own shape unless that
/// would merge channels, as a flat one does.
std::optional<WeightChannels> as_weight(const Reading& reading) {
  const Value* source = &reading.value;
  while (source->as<ir::Reshape>() != nullptr) source = &source->operand(0);
  const auto* op = source->as<ir::Constant>();
  const auto shape = ir::static_extents(reading.value.shape());
  if (op == nullptr || !shape) return std::nullopt;
  const Channels own = {op->value.shape(), axes_before_reshape(reading, *source)};
  const Channels viewed = {*shape, reading.along};
  return WeightChannels{source->node, own.length() == viewed.length() ? own : viewed};
}

/// Follows what the nodes of one function read back to constants, its own or those around it.
class ChannelSearch {
 public:
  using Reader = Readings (*)(const ir::Node&);

  ChannelSearch(const ir::Function& f, Reader reader, std::vector<WeightChannels>& found)
      : f_(f), reader_(reader), found_(found) {}

  /// Gives the readings that end at the function's parameters.
  Readings run() {
    for (const ir::NodePtr& node : f_.nodes()) {
      follow(reader_(*node));
      if (const auto* composite = node->as<ir::Composite>()) {
        enter(*node, *composite->body);
      } else {
        for (const auto& [name, region] : regions_of(node->op())) enter(*node, *region);
      }
    }
    return std::move(parameters_read_);
  }

 private:
  void follow(Readings pending) {
    while (!pending.empty()) {
      const Reading reading = std::move(pending.back());
      pending.pop_back();
      const Value& x = reading.value;
      if (!is_float(x.dtype()) || !seen_.insert(x.node.get()).second) continue;
      if (x.as<ir::Parameter>() != nullptr) {
        parameters_read_.push_back(reading);
      } else if (std::optional<WeightChannels> weight = as_weight(reading)) {
        found_.push_back(std::move(*weight));
      } else {
        pending = ir::joined(std::move(pending), sources_of(reading));
      }
    }
  }

  void enter(const ir::Node& holder, const ir::Function& region) {
    const std::vector<Value>& parameters = region.parameters();
    for (Reading reading : ChannelSearch(region, reader_, found_).run()) {
      const auto position = std::ranges::find(parameters, reading.value) - parameters.begin();
      const bool is_carried = position < carried_count(holder.op());
      if (is_carried && region.results()[position] != reading.value) continue;
      const Value& operand = operand_for(holder, position);
      // A scanned operand has one more axis in front.
      for (int& axis : reading.along) axis += operand.rank() - reading.value.rank();
      follow({{operand, reading.along}});
    }
  }

  const ir::Function& f_;
  Reader reader_;
  std::vector<WeightChannels>& found_;
  std::unordered_set<const ir::Node*> seen_;
  Readings parameters_read_;
};

}  // namespace

std::int64_t Channels::length() const {
  std::int64_t count = 1;
  for (const int axis : along) count *= shape[axis];
  return count;
}

std::vector<WeightChannels> find_weight_channels(const ir::Function& f) {
  std::vector<WeightChannels> found;
  for (const auto reader : {read_by_product, read_by_gather}) ChannelSearch(f, reader, found).run();
  return found;
}

}  // namespace plait::transform
