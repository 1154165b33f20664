#include "schedule/failure.hpp"

#include <fmt/format.h>

#include "base/overloaded.hpp"

namespace plait::schedule {
namespace {

std::string index_text(const Failure::BadIndex& fault, std::optional<std::int64_t> index) {
  if (!index) return "an index";
  return fault.is_unsigned ? fmt::format("index {}", static_cast<std::uint64_t>(*index))
                           : fmt::format("index {}", *index);
}

}  // namespace

std::string Failure::message(const sym::Values& values,
                             std::optional<std::int64_t> at_fault) const {
  const sym::Substitution known(values.begin(), values.end());
  const auto explain = Overloaded{
      [&](const ir::Check& check) { return check.failure(values); },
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
        return fmt::format("{} is out of range for an axis of extent {}",
                           index_text(fault, at_fault), to_string(substitute(fault.extent, known)));
      }};
  return prefix + std::visit(explain, cause);
}

}  // namespace plait::schedule
