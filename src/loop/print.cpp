#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <cmath>
#include <iterator>
#include <map>
#include <unordered_map>

#include "base/text.hpp"
#include "loop/portable.hpp"
#include "loop/program.hpp"

namespace plait::loop {
namespace {

class Printer {
 public:
  /// Without a `program`, the text holds no name: routines and symbols go by their numbers.
  explicit Printer(const Program* program = nullptr) : program_(program) {}

  std::string print(const Routine& routine) && {
    std::string parameters =
        join(routine.buffers, ", ", [&](const Buffer& buffer) { return declare(buffer); });
    for (const Symbol& symbol : routine.integers) {
      parameters += (parameters.empty() ? "" : ", ") + declare(symbol, "n");
    }
    write("({}) ", parameters);
    if (routine.group_size > 0) write("in groups of {} ", routine.group_size);
    print(routine.body);
    return std::move(text_) + "\n";
  }

  /// As portable.hpp describes it.
  std::string print_portably(const Routine& routine,
                             const std::function<std::string(int)>& helper) && {
    helper_name_ = helper;
    first_failure_ = first_failure(routine).value_or(0);
    text_ = routine.kind == Routine::Kind::helper ? "helper" : "kernel";
    return std::move(*this).print(routine);
  }

  /// Leaves out nested blocks, and calls registers and buffers by their ids.
  std::string print_alone(const Instruction& instruction) && {
    alone_ = true;
    print(instruction);
    return std::move(text_);
  }

 private:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  [[nodiscard]] std::size_t number(std::unordered_map<int, std::size_t>& numbers, int id) const {
    return alone_ ? id : numbers.try_emplace(id, numbers.size()).first->second;
  }

  std::string text(const Register& value) {
    return "%" + std::to_string(number(registers_, value.id));
  }
  std::string text(const Buffer& buffer) {
    return "b" + std::to_string(number(buffers_, buffer.id));
  }
  std::string text(const Expr& expr) {
    return to_string(expr, [&](const Symbol& symbol) { return name(symbol, "s"); });
  }
  std::string text(const Address& address) {
    const std::string buffer = text(address.buffer);
    return buffer + "[" + text(address.offset) + "]";
  }

  /// `role` starts the name of a symbol that is new.
  const std::string& name(const Symbol& symbol, const std::string& role) {
    const auto [entry, is_new] = symbols_.try_emplace(symbol);
    if (is_new) {
      const bool by_name = (alone_ || program_ != nullptr) && !symbol.name().empty();
      std::string stem = by_name ? symbol.name() : role;
      if (std::isdigit(static_cast<unsigned char>(stem.back())) != 0) stem += "_";
      entry->second = stem + std::to_string(symbols_.size() - 1);
    }
    return entry->second;
  }

  std::string declare(const Buffer& buffer) {
    return fmt::format("{}: {}", text(buffer), to_string(buffer.dtype));
  }

  /// Code relies on a symbol's bounds, so two routines whose bounds differ are not equal.
  std::string declare(const Symbol& symbol, const std::string& role) {
    constexpr sym::Bounds none;
    const auto [lowest, highest] = symbol.bounds();
    if (lowest == none.lowest && highest == none.highest) return name(symbol, role);
    return fmt::format("{}: {}..{}", name(symbol, role),
                       lowest == none.lowest ? "" : std::to_string(lowest),
                       highest == none.highest ? "" : "=" + std::to_string(highest));
  }

  std::string arguments_text(const auto& invocation) {
    std::string arguments =
        join(invocation.buffers, ", ", [&](const Address& address) { return "&" + text(address); });
    for (const Expr& integer : invocation.integers) {
      arguments += (arguments.empty() ? "" : ", ") + text(integer);
    }
    return arguments;
  }

  std::string invocation_text(const auto& invocation) {
    const int routine = invocation.routine;
    if (helper_name_)
      return fmt::format("{}({})", helper_name_(routine), arguments_text(invocation));
    const bool is_known =
        program_ != nullptr && routine >= 0 && routine < std::ssize(program_->routines);
    return fmt::format("{}.{}({})", is_known ? program_->routines[routine].name : "routine",
                       routine, arguments_text(invocation));
  }

  void print(const Block& block) {
    if (alone_) {
      text_ += "{...}";
      return;
    }
    text_ += "{\n";
    indent_ += 2;
    for (const Instruction& instruction : block) {
      text_.append(indent_, ' ');
      print(instruction);
      text_ += '\n';
    }
    indent_ -= 2;
    text_.append(indent_, ' ');
    text_ += '}';
  }

  void print(const Instruction& instruction) {
    if (const std::optional<Register>& result = instruction.result) {
      write("{}: {}", text(*result), to_string(result->dtype));
      if (result->lanes != 1) write("x{}", result->lanes);
      text_ += " = ";
    }
    operands_ = &instruction.operands;
    std::visit([&](const auto& operation) { describe(operation); }, instruction.operation);
  }

  std::string operands(std::string_view separator = ", ") {
    return join(*operands_, separator, [&](const Register& value) { return text(value); });
  }

  void apply(std::string_view op) { write("{} {}", op, operands()); }

  void describe(const Literal& literal) {
    const Scalar value = literal.value;
    text_ += to_string(value);
    // NaNs that print alike may differ in their bits.
    if (std::isnan(value.to_double())) write("({:#x})", value.bits());
  }
  void describe(const Index& index) { write("index {}", text(index.value)); }
  void describe(const Unary& unary) { apply(to_string(unary.op)); }
  void describe(const Binary& binary) { apply(to_string(binary.op)); }
  void describe(const Compare& compare) { apply(to_string(compare.op)); }
  void describe(const Select&) { apply("select"); }
  void describe(const MultiplyAdd&) { apply("multiply_add"); }
  void describe(const Dot& dot) {
    apply(fmt::format("{}dot_{}{}", dot.pairs_fit ? "short_" : "", to_string(dot.left),
                      dot.in_halves ? "_in_halves" : ""));
  }
  void describe(const Cast&) { apply("cast"); }
  void describe(const Bitcast&) { apply("bitcast"); }
  void describe(const Splat&) { apply("splat"); }
  void describe(const Shuffle& shuffle) {
    apply(fmt::format("shuffle[{}]", fmt::join(shuffle.lanes, " ")));
  }
  void describe(const ReduceLanes& reduce) {
    apply(fmt::format("reduce_{}", to_string(reduce.op)));
  }
  void describe(const Variable&) { apply("variable"); }
  void describe(const Assign&) { text_ += operands(" <- "); }
  void describe(const Bind& bind) { write("let {} = {}", declare(bind.symbol, "t"), operands()); }
  void describe(const Lanes& lanes) {
    write("let {} = lanes {}", name(lanes.symbol, "lane"), lanes.count);
  }
  void describe(const Load& load) {
    text_ += text(load.address);
    if (!operands_->empty()) write(" if {}", operands());
  }
  void describe(const Store& store) { write("{} <- {}", text(store.address), operands(" if ")); }
  void describe(const Prefetch& prefetch) {
    write("prefetch{} {}", prefetch.into_level1 ? "_near" : "", text(prefetch.address));
  }
  void describe(const Alias& alias) {
    const std::string start = text(alias.start);
    write("{} = &{}", declare(alias.buffer), start);
  }
  void describe(const Local& local) {
    write("{} = local {}", declare(local.buffer), local.elements);
  }
  void describe(const Barrier&) { write("barrier"); }
  void describe(const For& loop) {
    const std::string index = helper_name_ ? declare(loop.index, "i") : name(loop.index, "i");
    const std::string begin = text(loop.begin);
    write("for {} in {} .. {} ", index, begin, text(loop.end));
    print(loop.body);
  }
  void describe(const While& loop) {
    write("while {} ", operands());
    print(loop.body);
  }
  void describe(const If& branch) {
    write("if {} ", operands());
    print(branch.then_block);
    if (branch.else_block.empty()) return;
    text_ += " else ";
    print(branch.else_block);
  }
  void describe(const Poll&) { write("poll"); }
  void describe(const Fail& failure) {
    write("fail {}", failure.code - first_failure_);
    if (!operands_->empty()) write(" with {}", operands());
  }
  void describe(const Call& call) { write("call {}", invocation_text(call)); }
  void describe(const Launch& launch) {
    write("launch {}", invocation_text(launch));
    write(" tasks {} site {}", text(launch.tasks), launch.site);
  }
  void describe(const NativeCall& call) {
    write("call native.{}({}) site {}", call.function, arguments_text(call), call.site);
  }
  void describe(const Fetch& fetch) { write("fetch {}", text(fetch.address)); }
  void describe(const Copy& copy) {
    write("&{} <- ", text(copy.to));
    write("&{}, ", text(copy.from));
    write("{} bytes", text(copy.bytes));
  }
  void describe(const SameMemory& same) {
    write("&{} == ", text(same.left));
    write("&{}", text(same.right));
  }
  void describe(const Journal& journal) {
    write("{} = journal of ", declare(journal.buffer));
    write("&{}, ", text(journal.table));
    write("{} runs", text(journal.runs));
    write(" of {} bytes", text(journal.run_bytes));
  }
  void describe(const Allocate& allocate) {
    write("{} = allocate {} bytes as output {}", declare(allocate.buffer), text(allocate.bytes),
          allocate.output);
  }
  void describe(const Reserve& reserve) {
    write("{} = reserve {} bytes", declare(reserve.buffer), text(reserve.bytes));
    write(" in slot {}", text(reserve.slot));
    if (reserve.kept != 0) write(", keeping {}", text(reserve.kept));
  }

  const Program* program_;
  bool alone_ = false;
  std::function<std::string(int)> helper_name_;  // Set only for a portable text.
  int first_failure_ = 0;
  std::string text_;
  std::size_t indent_ = 0;
  const std::vector<Register>* operands_ = nullptr;  // Those of the instruction being printed.
  std::unordered_map<int, std::size_t> registers_;
  std::unordered_map<int, std::size_t> buffers_;
  std::map<Symbol, std::string> symbols_;
};

}  // namespace

std::string body_text(const Routine& routine) { return Printer().print(routine); }

std::string portable_text(const Routine& routine, const std::function<std::string(int)>& helper) {
  return Printer().print_portably(routine, helper);
}

std::string to_string(const Instruction& instruction) { return Printer().print_alone(instruction); }

std::string to_string(const Program& program) {
  std::string text;
  for (std::size_t position = 0; position < program.routines.size(); ++position) {
    const Routine& routine = program.routines[position];
    text += fmt::format("{} {}.{}{}\n", routine.kind == Routine::Kind::helper ? "helper" : "kernel",
                        routine.name, position, Printer(&program).print(routine));
  }
  return text + "host" + Printer(&program).print(program.host);
}

}  // namespace plait::loop
