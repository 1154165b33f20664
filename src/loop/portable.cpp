#include "loop/portable.hpp"

#include <algorithm>

namespace plait::loop {
namespace {

void find_first_failure(const Block& block, std::optional<int>& first) {
  for (const Instruction& instruction : block) {
    if (const auto* failure = std::get_if<Fail>(&instruction.operation)) {
      first = std::min(failure->code, first.value_or(failure->code));
    } else if (const auto* loop = std::get_if<For>(&instruction.operation)) {
      find_first_failure(loop->body, first);
    } else if (const auto* open_loop = std::get_if<While>(&instruction.operation)) {
      find_first_failure(open_loop->body, first);
    } else if (const auto* branch = std::get_if<If>(&instruction.operation)) {
      find_first_failure(branch->then_block, first);
      find_first_failure(branch->else_block, first);
    }
  }
}

}  // namespace

std::optional<int> first_failure(const Routine& routine) {
  std::optional<int> first;
  find_first_failure(routine.body, first);
  return first;
}

}  // namespace plait::loop
