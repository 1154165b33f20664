#include "ops/checks.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace plait::ops {

void require_rank(const Value& x, int lowest, int highest) {
  if (x.rank() >= lowest && x.rank() <= highest) return;
  fail("{} has the wrong rank: it must be at {} {}", to_string(x.type()),
       x.rank() < lowest ? "least" : "most", x.rank() < lowest ? lowest : highest);
}

void require_shape(Context& context, const Value& x, const Shape& shape, std::string_view what) {
  require_rank(x, static_cast<int>(shape.size()), static_cast<int>(shape.size()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    context.require(Relation::equal, x.shape()[axis], shape[axis],
                    fmt::format("axis {} of {}", axis, what));
  }
}

void require_length(std::size_t length, std::size_t wanted, std::string_view what) {
  if (length != wanted) fail("{} must have {} entries, not {}", what, wanted, length);
}

void require_rule(bool holds, std::string_view op, const Values& operands, std::string_view rule) {
  if (holds) return;
  fail("{}{} of {}: {}", message_prefix(ir::OriginScope::current()), op,
       join(operands, " and ", [](const Value& x) { return to_string(x.type()); }), rule);
}

}  // namespace plait::ops
