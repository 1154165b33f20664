#include "schedule/failure.hpp"

#include <fmt/format.h>

#include "base/overloaded.hpp"
#include "ir/types/bad_index.hpp"

namespace plait::schedule {
namespace {

std::string index_text(const Failure::BadIndex& fault, std::optional<std::int64_t> index) {
  if (!index) return "an index";
  return fault.is_unsigned ? fmt::format("index {}", static_cast<std::uint64_t>(*index))
                           : fmt::format("index {}", *index);
}

/// The prefix of a bad index ends in "gather: " or "scatter: ". This is the rest.
std::string without_op(const std::string& prefix) {
  const std::size_t space = prefix.rfind(' ', prefix.size() - 2);
  return space == std::string::npos ? "" : prefix.substr(0, space + 1);
}

}  // namespace

std::string Failure::message(const sym::Values& values,
                             std::optional<std::int64_t> at_fault) const {
  const sym::Substitution known(values.begin(), values.end());
  if (const auto* fault = std::get_if<BadIndex>(&cause); fault != nullptr && at_fault) {
    const auto text = ir::explain_bad_index(*at_fault, to_string(substitute(fault->extent, known)));
    if (text) return without_op(prefix) + *text;
  }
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
