#include "driver/kv_cache/loops.hpp"

#include "driver/kv_cache/remarks.hpp"
#include "driver/kv_cache/spare_room.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"
#include "schedule/index_map.hpp"
#include "schedule/plan/loop_body.hpp"

namespace plait::driver {
namespace {

using ir::Value;

/// The carried values whose extents change, but for those that the host appends to.
std::vector<Feedback> find_changing(const ir::NodePtr& loop, const ir::Function& body) {
  const std::vector<schedule::Carry> carries = schedule::loop_body_of(loop).carries;
  const rewrite::Uses uses(body);
  std::vector<Feedback> feedbacks;
  for (int i = 0; i < std::ssize(carries); ++i) {
    const bool is_read = uses.count(schedule::without_reshapes(body.results()[i])) > 1;
    if (carries[i] == schedule::Carry::alternating ||
        (carries[i] == schedule::Carry::appended && is_read)) {
      feedbacks.push_back({i, i});
    }
  }
  return feedbacks;
}

ir::Op with_body(ir::Op op, ir::Function body, int carried, std::vector<ir::Symbol> symbols) {
  const auto region = std::make_shared<const ir::Function>(std::move(body));
  if (auto* scan = std::get_if<ir::Scan>(&op)) {
    scan->body = region;
    scan->carried = carried;
    scan->symbols = std::move(symbols);
  } else {
    std::get<ir::While>(op).body = region;
    std::get<ir::While>(op).symbols = std::move(symbols);
  }
  return op;
}

std::vector<Value> with_spare_room_in(const ir::NodePtr& loop, ir::Effects& effects) {
  const ir::Function& body = *regions_of(loop->op()).front().second;
  const std::vector<Feedback> feedbacks = find_changing(loop, body);
  const Buffered buffered = use_buffers(body, feedbacks, false);
  remark_on_copies(body, feedbacks);

  // Each buffer takes the place of its value, and their lengths follow the other carried values.
  const int carried = ir::carried_count(loop->op());
  std::vector<Value> parameters = body.parameters();
  std::vector<Value> next = buffered.function.results();
  std::vector<Value> operands = loop->operands();
  std::vector<ir::Symbol> symbols = symbols_bound_by(*loop);
  int end = carried;
  std::size_t buffer = body.parameters().size();
  for (const Growth& growth : buffered.growths) {
    const int i = growth.feedback.parameter;
    const ir::Type holder = length_holder(parameters[i].shape()[growth.axis]).type();
    parameters.insert(parameters.begin() + end, ir::make(ir::Parameter{holder}));
    next.insert(next.begin() + end, length_holder(growth.length));
    operands.insert(operands.begin() + end, length_holder(operands[i].shape()[growth.axis]));
    ++end;
    parameters[i] = buffered.function.parameters()[buffer++];
    symbols.push_back(parameters[i].shape()[growth.axis].symbol().value());
  }
  if (end == carried) return results_of(loop);

  std::vector<Value> results = make_control(
      with_body(loop->op(), {parameters, next, buffered.function.effects()}, end, symbols),
      operands, effects);
  results.erase(results.begin() + carried, results.begin() + end);
  for (int i = 0; i < carried; ++i) results[i] = ir::with_shape(results[i], loop->types()[i].shape);
  return results;
}

}  // namespace

ir::Function with_spare_room_in_loops(const ir::Function& f) {
  return rewrite::in_every_region(f, [](const ir::Function& region) {
    return rewrite::rebuild_control(
        region, [](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& effects) {
          const bool may_grow = node->as<ir::If>() == nullptr && !symbols_bound_by(*node).empty();
          return may_grow ? with_spare_room_in(node, effects) : results_of(node);
        });
  });
}

}  // namespace plait::driver
