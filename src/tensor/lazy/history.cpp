#include "tensor/lazy/history.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/mirror.hpp"
#include "tensor/transforms/dependence.hpp"

namespace plait::tensor {
namespace {

/// More would make each read slower; fewer would refuse more derivatives that are in fact safe.
constexpr std::size_t exact_lineage_size = 32;

}  // namespace

void Lineage::add(const CellPtr& cell) {
  if (cell->held) add(Member{cell->id, cell});
}

void Lineage::add(const Lineage& other) {
  first_ = std::min(first_, other.first_);
  last_ = std::max(last_, other.last_);
  for (const Member& member : other.members_) {
    const std::shared_ptr<const Cell> cell = member.cell.lock();
    if (cell != nullptr && cell->held) add(member);
  }
}

void Lineage::add(const Member& member) {
  const auto place = std::ranges::lower_bound(members_, member.id, {}, &Member::id);
  if (place != members_.end() && place->id == member.id) return;
  members_.insert(place, member);
  if (members_.size() <= exact_lineage_size) return;
  first_ = std::min(first_, members_.front().id);
  last_ = std::max(last_, members_.front().id);
  members_.erase(members_.begin());
}

bool Lineage::may_contain(const Cell& cell) const {
  return (first_ <= cell.id && cell.id <= last_) ||
         std::ranges::binary_search(members_, cell.id, {}, &Member::id);
}

Application::~Application() {
  // As for nodes: the outermost destructor frees a chain one link at a time.
  thread_local Cells* pending = nullptr;
  if (pending != nullptr) {
    std::ranges::move(operands, std::back_inserter(*pending));
    return;
  }
  pending = &operands;
  while (!operands.empty()) {
    const CellPtr released = std::move(operands.back());
    operands.pop_back();
  }
  pending = nullptr;
}

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

std::unique_lock<std::mutex> lock_history() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

Cells upstream(const Cells& roots, const std::function<bool(const Cell&)>& follow) {
  struct Visit {
    const CellPtr* cell;
    bool operands_done;
  };
  std::vector<Visit> stack;
  const auto push = [&](const Cells& cells) {
    for (std::size_t i = cells.size(); i-- > 0;) stack.push_back({&cells[i], false});
  };
  std::unordered_set<const void*> seen;
  Cells order;
  push(roots);
  while (!stack.empty()) {
    const auto [place, operands_done] = stack.back();
    const CellPtr& cell = *place;
    stack.pop_back();
    if (operands_done) {
      order.push_back(cell);
    } else if (cell->step && (!follow || follow(*cell)) && seen.insert(cell.get()).second) {
      stack.push_back({place, true});
      const Application& step = *cell->step;
      if (step.results.empty() || seen.insert(&step).second) push(step.operands);
    }
  }
  return order;
}

Lineage lineage_of(const Cells& cells) {
  Lineage lineage;
  const auto add = [&](const CellPtr& cell) {
    lineage.add(cell);
    if (cell->lost != nullptr) lineage.add(*cell->lost);
  };
  std::ranges::for_each(cells, add);
  for (const CellPtr& cell : upstream(cells, passes_derivative)) {
    lineage.add(cell->step->hidden);
    std::ranges::for_each(cell->step->operands, add);
  }
  return lineage;
}

void drop_history(const Cells& cells) {
  using LineagePtr = std::shared_ptr<const Lineage>;
  std::unordered_map<const Application*, LineagePtr> lineages;
  const auto find_lineage = [&](const Cell& cell) -> LineagePtr {
    if (cell.step == nullptr || !passes_derivative(cell)) return cell.lost;
    const LineagePtr& of_step = lineages.at(cell.step.get());
    if (cell.lost == nullptr) return of_step;
    const auto both = std::make_shared<Lineage>(*of_step);
    both->add(*cell.lost);
    return both;
  };
  for (const CellPtr& cell : upstream(cells, passes_derivative)) {
    const Application& step = *cell->step;
    if (lineages.contains(&step)) continue;
    const auto lineage = std::make_shared<Lineage>();
    lineage->add(step.hidden);
    for (const CellPtr& operand : step.operands) {
      lineage->add(operand);
      if (const auto inherited = find_lineage(*operand)) lineage->add(*inherited);
    }
    lineages.emplace(&step, lineage);
  }
  for (const CellPtr& cell : cells) {
    cell->lost = find_lineage(*cell);
    cell->step = nullptr;
  }
}

ElementsPtr as_value(Array array) {
  return std::make_shared<const Elements>(Mirror::of(std::move(array)));
}

Array shared_value(const Cell& cell) {
  return Array::view(cell.value->dtype(), cell.value->shape(), cell.value->data(), cell.value);
}

Tensor hold(CellPtr cell, Names names) {
  return Tensor(std::make_shared<const Tensor::State>(std::move(cell), std::move(names)));
}

const CellPtr& cell_of(const Tensor& x) {
  if (x.state() == nullptr) throw Error(unassigned_text("an operand"));
  return x.state()->cell;
}

Cells cells_of(const std::vector<Tensor>& tensors) {
  Cells cells;
  cells.reserve(tensors.size());
  for (const Tensor& x : tensors) cells.push_back(cell_of(x));
  return cells;
}

transform::Vanishings vanishings_of(const Cells& cells) {
  transform::Vanishings vanishings;
  vanishings.reserve(cells.size());
  for (const CellPtr& cell : cells) vanishings.push_back(cell->vanishing);
  return vanishings;
}

void inherit_vanishing(const std::vector<Tensor>& parameters,
                       const std::vector<Tensor>& arguments) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    cell_of(parameters[i])->vanishing = cell_of(arguments[i])->vanishing;
  }
}

}  // namespace plait::tensor
