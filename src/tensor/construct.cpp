#include "tensor/construct.hpp"

#include <algorithm>

#include "rewrite/instantiate.hpp"

namespace plait::tensor {
namespace {

void require_same_paths(const Site& site, const Subject& wanted, const Subject& found) {
  const auto path = &NamedTensors::value_type::first;
  for (const auto& [one, other] : {std::pair(&wanted, &found), std::pair(&found, &wanted)}) {
    if (std::ranges::equal(one->tree.tensors, other->tree.tensors, {}, path, path)) return;
    for (std::size_t i = 0; i < one->size(); ++i) {
      if (std::ranges::count(other->tree.tensors, one->tree.tensors[i].first, path) > 0) continue;
      site.fail("{} is missing from {}", one->text(i), other->role);
    }
  }
  site.fail("{} and {} have their tensors in different orders", wanted.role, found.role);
}

/// The trees have one structure.
void require_same_left_out(const Site& site, const Subject& wanted, const Subject& found) {
  const auto may_be_equal = [](auto a, auto b) { return !a || !b || a == b; };
  for (std::size_t i = 0; i < wanted.tree.left_out.size(); ++i) {
    const auto& [path, bytes] = wanted.tree.left_out[i];
    if (std::ranges::equal(bytes, found.tree.left_out.at(i).bytes, may_be_equal)) continue;
    site.fail(
        "{} and {} differ in a member that PLAIT_FIELDS leaves out{}; list it, and make it a "
        "tensor if it changes",
        wanted.role, found.role, path.empty() ? "" : fmt::format(" of \"{}\"", path));
  }
}

}  // namespace

std::string Subject::text(std::size_t i) const {
  const std::string& path = tree.tensors[i].first;
  return path.empty() ? std::string(role) : fmt::format("\"{}\" of {}", path, role);
}

std::vector<Tensor> tensors_of(const Site& site, const Subject& subject) {
  std::vector<Tensor> tensors;
  tensors.reserve(subject.size());
  for (std::size_t i = 0; i < subject.size(); ++i) {
    if (subject[i].state() == nullptr) site.fail("{}", unassigned_text(subject.text(i)));
    tensors.push_back(subject[i]);
  }
  return tensors;
}

std::vector<AxisList> match_trees(const Site& site, const Subject& wanted, const Subject& found) {
  require_same_paths(site, wanted, found);
  if (wanted.tree.structure != found.tree.structure) {
    site.fail("{} and {} differ in a setting; a number that changes must be a tensor", wanted.role,
              found.role);
  }
  require_same_left_out(site, wanted, found);
  std::vector<AxisList> orders;
  orders.reserve(found.size());
  for (const Tensor& x : tensors_of(site, found)) {
    const std::size_t i = orders.size();
    const Tensor& model = wanted[i];
    if (x.dtype() != model.dtype() || x.rank() != model.rank() ||
        !std::ranges::is_permutation(x.axes(), model.axes())) {
      site.fail("{} is {} but {} is {}; they need the same dtype and axes", wanted.text(i),
                type_text(model), found.text(i), type_text(x));
    }
    orders.push_back(x.axes().empty() ? ir::axis_range(0, x.rank())
                                      : find_names(x.axes(), model.axes()));
  }
  return orders;
}

void require_predicate(const Site& site, std::string_view role, const Tensor& x) {
  if (x.state() == nullptr) site.fail("{}", unassigned_text(role));
  if (type_of(x) == ir::Type{DType::boolean, {}}) return;
  site.fail("{} must be a bool scalar, not {}", role, type_text(x));
}

Values Construct::values_of(const std::vector<Tensor>& tensors) {
  return operands_.values_of(cells_of(tensors));
}

Values Construct::splice(const Closure& closure, const Values& arguments, ir::Effects& effects) {
  hidden_.add(closure.hidden);
  return rewrite::splice(closure.function,
                         ir::joined(arguments, operands_.values_of(closure.captured)), effects);
}

std::vector<Tensor> Construct::finish(Values results, std::vector<Names> names) {
  if (results.empty()) return {};
  const Cells& operands = operands_.inputs();
  const ir::Function function(operands_.values_of(operands), std::move(results), effects_);
  return record_call(function, operands, std::move(names), where_, hidden_);
}

}  // namespace plait::tensor
