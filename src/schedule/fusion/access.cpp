#include "schedule/fusion/access.hpp"

#include <algorithm>
#include <ranges>

namespace plait::schedule {
namespace {

constexpr int max_depth = 192;
/// Each guard adds a test to every element beneath it.
constexpr int max_guards = 4;
/// Each reshape after a permute can multiply the divisions in an index; past this, a copy is
/// cheaper.
constexpr int max_divisions = 24;
/// A kernel's accesses to a value arrive close together, so the search for a twin is kept short.
constexpr int twins_searched = 32;

int count_divisions(const Expr& expr) {
  int count = 0;
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Atom& atom : term.factors) {
      const bool divides =
          atom.kind == sym::Atom::Kind::floor_div || atom.kind == sym::Atom::Kind::mod;
      if (divides) count += 1 + count_divisions(atom.left);
    }
  }
  return count;
}

}  // namespace

Access Access::through(const ir::NodePtr& view) const {
  Access next = *this;
  next.index = operand_index(*view, index);
  next.repeats = repeats || stretches(*view);
  next.reads_all = reads_all && view->as<ir::Slice>() == nullptr;
  next.is_one_to_one =
      is_one_to_one && (view->as<ir::Reshape>() != nullptr || view->as<ir::Permute>() != nullptr);
  if (next.is_one_to_one) next.path.push_back(view);
  return next;
}

Access Access::guarded_at(Index other) const {
  Access next = *this;
  next.index = std::move(other);
  ++next.guards;
  next.reads_all = false;
  next.is_one_to_one = false;
  return next;
}

bool Access::moves_last_axis() const {
  return std::ranges::any_of(path, [](const ir::NodePtr& view) {
    const auto* op = view->as<ir::Permute>();
    return op != nullptr && op->order.back() + 1 != std::ssize(op->order);
  });
}

bool Access::is_too_long() const {
  int divisions = 0;
  for (const Expr& position : index) divisions += count_divisions(position);
  return depth > max_depth || guards > max_guards || divisions > max_divisions;
}

void add_access(std::vector<Access>& accesses, const Access& access) {
  for (Access& twin : accesses | std::views::reverse | std::views::take(twins_searched)) {
    if (twin.kernel != access.kernel || twin.index != access.index) continue;
    // What is computed under a condition cannot be shared with the code around it.
    twin.repeats = twin.repeats || access.repeats || twin.guards != access.guards;
    twin.guards = std::max(twin.guards, access.guards);
    twin.reads_all = twin.reads_all && access.reads_all;
    twin.is_one_to_one = twin.is_one_to_one && access.is_one_to_one;
    twin.in_several_passes =
        twin.in_several_passes || access.in_several_passes || twin.pass != access.pass;
    twin.pass = std::max(twin.pass, access.pass);
    twin.depth = std::max(twin.depth, access.depth);
    return;
  }
  accesses.push_back(access);
}

}  // namespace plait::schedule
