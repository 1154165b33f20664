#include "backend/gpu/survey.hpp"

#include <ranges>

#include "base/overloaded.hpp"

namespace plait::backend::gpu {

Survey::Survey(const loop::Routine& kernel) { visit(kernel.body); }

void Survey::visit(const loop::Block& block) {
  const auto note = Overloaded{
      [&](const loop::Local& op) { locals.push_back(op); },
      [&](const loop::Store& op) { written.insert(op.address.buffer.id); },
      [&](const loop::Alias& op) {
        if (written.contains(op.buffer.id)) written.insert(op.start.buffer.id);
      },
      [&](const loop::Barrier&) { has_barriers = true; },
      [&](const loop::Fail&) { can_fail = true; },
      [&](const loop::For& op) { visit(op.body); },
      [&](const loop::While& op) { visit(op.body); },
      [&](const loop::If& op) {
        visit(op.then_block);
        visit(op.else_block);
      },
      [](const auto&) {},
  };
  // From the end, so that an alias is met after its uses.
  for (const loop::Instruction& next : block | std::views::reverse) {
    std::visit(note, next.operation);
    uses_f64 = uses_f64 || (next.result && next.result->dtype == DType::f64);
  }
}

}  // namespace plait::backend::gpu
