#include "ops/algorithms.hpp"

#include <algorithm>
#include <array>

namespace plait::ops {
namespace {

/// In the order of `Algorithm`.
constexpr std::array<std::string_view, 7> algorithm_kinds = {
    "dft",         "stft",           "non_max_suppression", "true_positions",
    "determinant", "matrix_inverse", "linear_attention"};

/// A transform or an elimination may have any leading axes, but its frames share one window.
bool kernel_takes(Algorithm algorithm, const ir::Node& node) {
  const auto all_have_rank = [](const Values& operands, int rank) {
    return std::ranges::all_of(operands, [&](const Value& x) { return x.rank() == rank; });
  };
  switch (algorithm) {
    case Algorithm::stft: return all_have_rank(ir::rest_of(node.operands(), 1), 1);
    case Algorithm::suppression: return node.types().front().rank() == 3;
    case Algorithm::true_positions: return all_have_rank(node.operands(), 1);
    case Algorithm::linear_attention: return all_have_rank(node.operands(), 4);
    default: return true;
  }
}

}  // namespace

std::string_view kind_of(Algorithm algorithm) {
  return algorithm_kinds.at(static_cast<std::size_t>(algorithm));
}

Value algorithm_composite(Algorithm algorithm, const Values& operands,
                          const std::function<Value(const Values&)>& body) {
  const auto trace = [&](const Values& given) { return Values{body(given)}; };
  return ir::composite(std::string(kind_of(algorithm)), operands, trace).front();
}

std::optional<Algorithm> algorithm_of(const ir::Node& node) {
  const auto* op = node.as<ir::Composite>();
  if (op == nullptr) return std::nullopt;
  const auto position = std::ranges::find(algorithm_kinds, op->kind) - algorithm_kinds.begin();
  if (position == std::ssize(algorithm_kinds)) return std::nullopt;
  const auto algorithm = static_cast<Algorithm>(position);
  return kernel_takes(algorithm, node) ? std::optional(algorithm) : std::nullopt;
}

}  // namespace plait::ops
