#include "support/trial.hpp"

#include <algorithm>

#include "ir/arguments.hpp"

namespace plait::test {

std::vector<Array> Trial::arguments(const sym::Values& run) const {
  Random random(1);
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < fills.size(); ++i) {
    const ir::Type& type = function.parameters()[i].type();
    arrays.push_back(sample(type.dtype, ir::evaluate(type.shape, run), fills[i], random, run));
  }
  return arrays;
}

TrialBuilder TrialBuilder::symbolic(const std::vector<Sizes>& runs) {
  TrialBuilder builder;
  builder.runs_.resize(runs.size());
  for (std::size_t which = 0; which < runs.front().size(); ++which) {
    const auto symbol = sym::Symbol::extent(std::string(1, static_cast<char>('a' + which)));
    builder.sizes_.emplace_back(symbol);
    for (std::size_t i = 0; i < runs.size(); ++i) builder.runs_[i][symbol] = runs[i].at(which);
  }
  return builder;
}

TrialBuilder TrialBuilder::fixed(const Sizes& sizes) {
  TrialBuilder builder;
  builder.sizes_ = ir::to_shape(sizes);
  builder.runs_.emplace_back();
  return builder;
}

ir::Value TrialBuilder::input(DType dtype, ir::Shape shape, Fill fill) {
  const std::string name = "x" + std::to_string(parameters_.size());
  fills_.push_back(std::move(fill));
  return parameters_.emplace_back(ir::parameter(name, {dtype, std::move(shape)}));
}

ir::Value TrialBuilder::weights(DType dtype, ir::Shape shape, Fill fill) {
  const auto extents = ir::static_extents(shape);
  if (!extents) return input(dtype, std::move(shape), std::move(fill));
  return ir::constant(sample(dtype, *extents, fill, random_));
}

ir::Expr TrialBuilder::extent_from(const ir::Value& value, std::int64_t highest) {
  const std::string name = "t" + std::to_string(effects_.binders.size());
  const auto symbol = sym::Symbol::bounded(name, {0, highest});
  effects_.binders.push_back(ir::make_node(ir::ToExtent{symbol}, {value}));
  return symbol;
}

void TrialBuilder::result(const ir::Value& value, const Tolerance& tolerance) {
  results_.push_back(value);
  tolerances_.push_back(tolerance);
}

Trial TrialBuilder::finish() {
  // Only an extent that is a size and nothing more binds it.
  for (const ir::Expr& size : sizes_) {
    const auto binds = [&](const ir::Value& x) { return std::ranges::count(x.shape(), size) > 0; };
    if (size.symbol() && std::ranges::none_of(parameters_, binds)) input(DType::u8, {size});
  }
  return {ir::Function(parameters_, results_, effects_), fills_, tolerances_, runs_};
}

}  // namespace plait::test
