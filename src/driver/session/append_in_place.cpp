#include "driver/session/append_in_place.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"
#include "schedule/index_map.hpp"

namespace plait::driver {
namespace {

using ir::Expr;
using ir::Shape;
using ir::Value;

/// Exporters put a few views round a concat. This bounds the recursion, should there be thousands.
constexpr int max_wrappers = 32;

/// Views that take a part of the result from anything that is shaped like it. They leave the axis
/// that grows as long as it is.
using Lens = std::function<Value(const Value&)>;

/// A concat that appends to a part of the parameter.
struct Joint {
  Value concat;
  Lens lens;
};

Shape with_extent(Shape shape, int axis, const Expr& extent) {
  shape[axis] = extent;
  return shape;
}

bool are_same_view(const Value& a, const Value& b) {
  if (a.type() != b.type()) return false;
  const schedule::Index index = schedule::fresh_index(a.shape());
  const schedule::Element first = schedule::look_through_views(a, index);
  const schedule::Element second = schedule::look_through_views(b, index);
  return first.value == second.value && first.offset() == second.offset();
}

/// The axis of `from` that a reshape to `to` leaves whole, as `axis`.
std::optional<int> axis_before_reshape(const Shape& from, const Shape& to, int axis) {
  for (int source = 0; source < std::ssize(from); ++source) {
    if (from[source] == to[axis] &&
        product(ir::first_of(from, source)) == product(ir::first_of(to, axis)) &&
        product(ir::rest_of(from, source + 1)) == product(ir::rest_of(to, axis + 1))) {
      return source;
    }
  }
  return std::nullopt;
}

/// Follows a result back to its joints: through reshapes and permutes, and through concats on other
/// axes, such as one that stacks keys and values.
class TailFinder {
 public:
  explicit TailFinder(Value parameter) : parameter_(std::move(parameter)) {}

  /// What `x`, the part of the result that `lens` takes, has after that part of the parameter.
  std::optional<Value> tail_of(const Value& x, int axis, const Lens& lens, int depth = 0) {
    if (depth > max_wrappers) return std::nullopt;
    if (const auto* op = x.as<ir::Concat>()) {
      return op->axis == axis ? tail_of_joint(x, axis, lens) : tail_of_stack(x, axis, lens, depth);
    }
    if (const auto* op = x.as<ir::Permute>()) {
      const ir::AxisList back = ir::inverse_permutation(op->order);
      const Lens inner = [=](const Value& whole) { return ir::permute(lens(whole), back); };
      const std::optional<Value> tail = tail_of(x.operand(0), op->order[axis], inner, depth + 1);
      return tail ? std::optional(ir::permute(*tail, op->order)) : std::nullopt;
    }
    if (x.as<ir::Reshape>() == nullptr) return std::nullopt;
    const Shape& from = x.operand(0).shape();
    const std::optional<int> source = axis_before_reshape(from, x.shape(), axis);
    if (!source) return std::nullopt;
    const Lens inner = [=, source = *source](const Value& whole) {
      const Value part = lens(whole);
      return ir::reshape(part, with_extent(from, source, part.shape()[axis]));
    };
    const std::optional<Value> tail = tail_of(x.operand(0), *source, inner, depth + 1);
    if (!tail) return std::nullopt;
    return ir::reshape(*tail, with_extent(x.shape(), axis, tail->shape()[*source]));
  }

  std::vector<Joint> joints;

 private:
  std::optional<Value> tail_of_joint(const Value& x, int axis, const Lens& lens) {
    const std::vector<Value>& parts = x.node->operands();
    if (parts.size() < 2 || !are_same_view(parts.front(), lens(parameter_))) return std::nullopt;
    joints.push_back({x, lens});
    const Value tail = ir::concat(ir::rest_of(parts, 1), axis);
    return ir::with_shape(tail, with_extent(x.shape(), axis, tail.shape()[axis]));
  }

  std::optional<Value> tail_of_stack(const Value& x, int axis, const Lens& lens, int depth) {
    const int across = x.as<ir::Concat>()->axis;
    std::vector<Value> tails;
    Expr start = 0;
    for (const Value& part : x.node->operands()) {
      const Expr count = part.shape()[across];
      const Lens inner = [=](const Value& whole) {
        return ir::slice(lens(whole), across, start, count);
      };
      const std::optional<Value> tail = tail_of(part, axis, inner, depth + 1);
      if (!tail) return std::nullopt;
      tails.push_back(*tail);
      start = start + count;
    }
    return ir::concat(tails, across);
  }

  Value parameter_;
};

/// A feedback that grows.
struct Appendix {
  Feedback feedback;
  Growth growth;
  Value tail;
  std::vector<Joint> joints;
  /// The parameter that is added for it.
  Value buffer;
};

std::optional<Appendix> find_appendix(const ir::Function& f, const Feedback& feedback) {
  const Value& parameter = f.parameters()[feedback.parameter];
  const Value& result = f.results()[feedback.result];
  const Shape& shape = parameter.shape();
  const auto axis =
      static_cast<int>(std::ranges::mismatch(shape, result.shape()).in1 - shape.begin());
  if (axis == parameter.rank() || !shape[axis].symbol()) return std::nullopt;

  // The room must be made before the call, so the length cannot depend on data.
  const Expr length = result.shape()[axis];
  const auto decides_length = [&](const ir::Symbol& symbol) { return mentions(length, symbol); };
  if (result.shape() != with_extent(shape, axis, length) ||
      std::ranges::any_of(inner_symbols(f), decides_length)) {
    return std::nullopt;
  }
  const ir::OriginScope scope(result.node->origin());
  TailFinder finder(parameter);
  const std::optional<Value> tail = finder.tail_of(result, axis, std::identity());
  if (!tail) return std::nullopt;
  const Shape room = with_extent(shape, axis, ir::Symbol::extent("capacity"));
  return Appendix{feedback,
                  {axis, length},
                  *tail,
                  std::move(finder.joints),
                  ir::parameter(parameter.node->origin().label, {parameter.dtype(), room})};
}

/// Copies values on demand, onto the stand-ins that have been given by then.
class LazyCopy {
 public:
  /// Both are their nodes' only results. Does nothing if `x` has been copied already.
  void replace(const Value& x, const Value& stand_in) {
    copies_.try_emplace(x.node, stand_in.node);
  }

  Value operator()(const Value& root) {
    std::vector<ir::NodePtr> pending = {root.node};
    while (!pending.empty()) {
      const ir::NodePtr node = pending.back();
      if (copies_.contains(node)) {
        pending.pop_back();
        continue;
      }
      const std::size_t waiting = pending.size();
      std::vector<Value> operands = node->operands();
      for (const Value& operand : operands) {
        if (!copies_.contains(operand.node)) pending.push_back(operand.node);
      }
      if (pending.size() > waiting) continue;
      for (Value& operand : operands) operand.node = copies_.at(operand.node);
      copies_[node] = with_operands(node, std::move(operands));
    }
    return {copies_.at(root.node), root.index};
  }

 private:
  std::unordered_map<ir::NodePtr, ir::NodePtr> copies_;
};

/// Gives the buffer with the tail in it. A joint that the tail itself depends on stays a concat.
Value write_tail(const Appendix& appendix, LazyCopy& copy) {
  const auto& [axis, length] = appendix.growth;
  const ir::OriginScope scope(appendix.joints.front().concat.node->origin());
  const Value tail = copy(appendix.tail);
  const Expr count = tail.shape()[axis];
  const Value places = ir::unsqueeze(ir::iota(count) + ir::from_extent(length - count),
                                     ir::other_axes(tail.rank(), {axis}));
  Value written = ir::make(ir::Scatter{axis, std::nullopt},
                           {appendix.buffer, ir::broadcast_to(places, tail.shape()), tail});
  for (const auto& [concat, lens] : appendix.joints) {
    copy.replace(concat, ir::with_shape(lens(ir::slice(written, axis, 0, length)), concat.shape()));
  }
  return written;
}

/// Earlier layers first, so that their joints are replaced before the later ones' tails need them.
void sort_by_first_joint(std::vector<Appendix>& appendices, const ir::Function& f) {
  std::unordered_map<const ir::Node*, std::size_t> positions;
  for (const ir::NodePtr& node : f.nodes()) positions.emplace(node.get(), positions.size());
  std::ranges::sort(appendices, {}, [&](const Appendix& appendix) {
    return positions.at(appendix.joints.front().concat.node.get());
  });
}

}  // namespace

Appending append_in_place(const ir::Function& f, const std::vector<Feedback>& feedbacks) {
  std::vector<Value> parameters = f.parameters();
  std::vector<std::optional<Growth>> growths;
  std::vector<schedule::InPlace> in_place;
  std::vector<Appendix> appendices;
  LazyCopy copy;
  for (const Feedback& feedback : feedbacks) {
    const std::optional<Appendix> appendix = find_appendix(f, feedback);
    growths.push_back(appendix ? std::optional(appendix->growth) : std::nullopt);
    const Value& past = f.parameters()[feedback.parameter];
    if (f.results()[feedback.result] == past)
      in_place.push_back({feedback.parameter, feedback.result});
    if (!appendix) continue;
    const int axis = appendix->growth.axis;
    copy.replace(past, ir::slice(appendix->buffer, axis, 0, past.shape()[axis]));
    // Only the spare room is written, so a call that fails has changed nothing that matters.
    in_place.push_back({static_cast<int>(parameters.size()), feedback.result, true});
    parameters.push_back(appendix->buffer);
    appendices.push_back(*appendix);
  }

  sort_by_first_joint(appendices, f);
  std::vector<Value> buffers;
  buffers.reserve(appendices.size());
  for (const Appendix& appendix : appendices) buffers.push_back(write_tail(appendix, copy));
  const ir::Function copied = rewrite::redirect(f, std::ref(copy));
  std::vector<Value> results = copied.results();
  for (std::size_t i = 0; i < buffers.size(); ++i)
    results[appendices[i].feedback.result] = buffers[i];
  return {{parameters, results, copied.effects()}, growths, in_place};
}

}  // namespace plait::driver
