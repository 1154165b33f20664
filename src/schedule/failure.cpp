#include "schedule/failure.hpp"

#include <fmt/core.h>

#include "base/overloaded.hpp"

namespace plait::schedule {

std::string Failure::message(const sym::Values& values) const {
  const sym::Substitution known(values.begin(), values.end());
  const auto explain =
      Overloaded{[&](const ir::Check& check) { return check.failure(values); },
                 [&](const OutOfBounds& fault) {
                   if (!values.contains(fault.symbol)) {
                     return fmt::format("{} is out of its range", fault.symbol.name());
                   }
                   return ir::out_of_bounds_text({}, fault.symbol, values.at(fault.symbol));
                 },
                 [&](TooLarge fault) {
                   for (sym::Expr& extent : fault.result.shape) extent = substitute(extent, known);
                   return fmt::format("a result of {} is too large", to_string(fault.result));
                 },
                 [&](const BadIndex& fault) {
                   return fmt::format("an index is out of range for an axis of extent {}",
                                      to_string(substitute(fault.extent, known)));
                 }};
  return prefix + std::visit(explain, cause);
}

}  // namespace plait::schedule
