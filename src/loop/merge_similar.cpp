#include "loop/merge_similar.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <unordered_map>

#include "loop/numbers.hpp"

namespace plait::loop {
namespace {

/// Fewer take little time to compile. The layers of a usual network stay below it.
constexpr std::size_t fewest_similar_kernels = 12;

/// One number of each kernel of a family.
using Column = std::vector<std::int64_t>;

/// Kernels with one outline.
struct Family {
  std::vector<int> positions;
  std::vector<KernelNumbers> members;
};

/// The arguments that the numbers of a family follow from.
class Arguments {
 public:
  /// A formula that gives each kernel its number of `column`. It uses an earlier argument if it
  /// can: neighbouring addresses then still share a register.
  Expr formula_for(Column column) {
    if (std::ranges::count(column, column.front()) == std::ssize(column)) return column.front();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (const std::optional<Expr> formula = as_line(column, i)) return *formula;
    }
    std::int64_t unit = 0;
    for (const std::int64_t number : column) unit = std::gcd(unit, number);
    for (std::int64_t& number : column) number /= unit;
    const auto [lowest, highest] = std::ranges::minmax(column);
    symbols.push_back(Symbol::bounded("n", {lowest, highest}));
    columns.push_back(std::move(column));
    return unit * Expr(symbols.back());
  }

  std::vector<Symbol> symbols;
  std::vector<Column> columns;

 private:
  [[nodiscard]] std::optional<Expr> as_line(const Column& y, std::size_t argument) const {
    const Column& x = columns[argument];
    const auto other = std::ranges::find_if(x, [&](auto each) { return each != x[0]; }) - x.begin();
    const std::int64_t slope = (y[other] - y[0]) / (x[other] - x[0]);
    const std::int64_t start = y[0] - slope * x[0];
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (y[i] != start + slope * x[i]) return std::nullopt;
    }
    return start + slope * Expr(symbols[argument]);
  }
};

/// So that no product of two of them overflows.
bool has_moderate_numbers(const KernelNumbers& kernel) {
  constexpr std::int64_t most = std::int64_t{1} << 30;
  return std::ranges::all_of(kernel.numbers, [](auto n) { return n > -most && n < most; });
}

std::vector<Family> find_families(Program& program) {
  std::map<std::tuple<std::size_t, std::size_t, std::size_t>, Family> by_outline;
  for (int position = 0; position < std::ssize(program.routines); ++position) {
    Routine& routine = program.routines[position];
    if (routine.kind != Routine::Kind::kernel) continue;
    KernelNumbers found = numbers_of(routine);
    if (!has_moderate_numbers(found)) continue;
    Family& family = by_outline[{found.outline, found.numbers.size(), found.bounds.size()}];
    family.positions.push_back(position);
    family.members.push_back(std::move(found));
  }
  std::vector<Family> families;
  for (auto& [outline, family] : by_outline) {
    if (family.positions.size() >= fewest_similar_kernels) families.push_back(std::move(family));
  }
  return families;
}

std::vector<sym::Bounds> widest_bounds(const Family& family) {
  std::vector<sym::Bounds> widest = family.members.front().bounds;
  for (const KernelNumbers& member : family.members) {
    for (std::size_t i = 0; i < widest.size(); ++i) {
      widest[i] = {std::min(widest[i].lowest, member.bounds[i].lowest),
                   std::max(widest[i].highest, member.bounds[i].highest)};
    }
  }
  return widest;
}

/// What a launch of a kernel becomes.
struct Successor {
  int routine = 0;
  std::vector<Expr> further_integers;
};

/// Each kernel is rewritten by itself, and replaced only by one of the same text, so no hash can
/// make a result wrong. Those that fail with codes of their own stay apart, and share machine code.
void merge(const Family& family, Program& program, std::vector<Successor>& successors) {
  Arguments arguments;
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < family.members.front().numbers.size(); ++i) {
    Column column;
    for (const KernelNumbers& member : family.members) column.push_back(member.numbers[i]);
    formulas.push_back(arguments.formula_for(std::move(column)));
  }
  const std::vector<sym::Bounds> bounds = widest_bounds(family);

  std::unordered_map<std::string, int> by_text;
  for (std::size_t member = 0; member < family.positions.size(); ++member) {
    const int position = family.positions[member];
    Routine& kernel = program.routines[position];
    replace_numbers(kernel, formulas, bounds);
    kernel.integers.insert(kernel.integers.end(), arguments.symbols.begin(),
                           arguments.symbols.end());
    Successor& successor = successors[position];
    successor.routine = by_text.emplace(body_text(kernel), position).first->second;
    for (const Column& column : arguments.columns) {
      successor.further_integers.emplace_back(column[member]);
    }
  }
}

/// Drops the routines that have a successor, and has the launches and calls follow.
void redirect(Program& program, const std::vector<Successor>& successors) {
  std::vector<Routine> kept;
  std::vector<int> new_positions(successors.size());
  for (int position = 0; position < std::ssize(successors); ++position) {
    if (successors[position].routine != position) continue;
    new_positions[position] = static_cast<int>(kept.size());
    kept.push_back(std::move(program.routines[position]));
  }
  program.routines = std::move(kept);

  const auto follow = [&](Instruction& instruction) {
    if (auto* call = std::get_if<Call>(&instruction.operation)) {
      call->routine = new_positions[call->routine];
    } else if (auto* launch = std::get_if<Launch>(&instruction.operation)) {
      const auto& [routine, further] = successors[launch->routine];
      launch->routine = new_positions[routine];
      launch->integers.insert(launch->integers.end(), further.begin(), further.end());
    }
  };
  for (Routine& routine : program.routines) for_each_instruction(routine.body, follow);
  for_each_instruction(program.host.body, follow);
}

}  // namespace

void merge_similar_kernels(Program& program) {
  if (program.is_for_gpu || program.routines.size() < fewest_similar_kernels) return;
  const std::vector<Family> families = find_families(program);
  if (families.empty()) return;
  std::vector<Successor> successors(program.routines.size());
  for (int i = 0; i < std::ssize(successors); ++i) successors[i].routine = i;
  for (const Family& family : families) merge(family, program, successors);
  redirect(program, successors);
}

}  // namespace plait::loop
