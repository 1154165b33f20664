// A vector is a variable for each lane; only its loads and stores are done as one.
//
// Once a kernel of a call has failed, no later one may store. A kernel without barriers just
// returns. In any other, all items must go on together, so `sound` guards their accesses.

#include "backend/gpu/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "backend/gpu/arithmetic.hpp"
#include "backend/gpu/indices.hpp"
#include "backend/gpu/survey.hpp"
#include "base/error.hpp"
#include "base/place.hpp"
#include "base/text.hpp"
#include "embedded/cuda_prelude.cu.hpp"
#include "embedded/opencl_prelude.cl.hpp"
#include "embedded/shared_functions.cl.hpp"

namespace plait::backend::gpu {
namespace {

using loop::Instruction;

std::string name_of(const loop::Buffer& buffer) { return fmt::format("b{}", buffer.id); }

std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + " && " + b;
}

bool is_short_and_straight(const loop::For& loop) {
  constexpr std::int64_t most_unrolled_iterations = 16;
  const auto nests = [](const Instruction& next) {
    return std::holds_alternative<loop::For>(next.operation) ||
           std::holds_alternative<loop::If>(next.operation);
  };
  const std::optional<std::int64_t> iterations = (loop.end - loop.begin).constant();
  return iterations && *iterations <= most_unrolled_iterations &&
         std::ranges::none_of(loop.body, nests);
}

class KernelPrinter {
 public:
  KernelPrinter(const Survey& survey, bool heeds_status, std::string& text)
      : survey_(survey), heeds_status_(heeds_status), text_(text) {}

  void print(const loop::Routine& kernel, const std::string& name) {
    std::vector<std::string> parameters;
    parameters.reserve(kernel.buffers.size() + kernel.integers.size());
    for (const loop::Buffer& buffer : kernel.buffers) {
      parameters.push_back(fmt::format("BUFFER({}, {})", element_type(buffer), name_of(buffer)));
    }
    std::vector<std::string> integers = {"GROUP", "ITEM"};
    while (integers.size() < kernel.integers.size()) {
      parameters.push_back("i64 " + integers.emplace_back(fmt::format("n{}", integers.size())));
    }
    parameters.emplace_back("BUFFER(i32, status)");
    text_ += '\n';
    nested(fmt::format("KERNEL({}) {}({})", kernel.group_size, name, fmt::join(parameters, ", ")),
           [&] {
             open_memory(kernel);
             for (std::size_t i = 0; i < integers.size(); ++i)
               bind(kernel.integers[i], {integers[i]});
             print(kernel.body);
           });
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(indent_, ' ');
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void nested(const std::string& head, const std::function<void()>& body) {
    line("{} {{", head);
    indent_ += 2;
    body();
    indent_ -= 2;
    line("}}");
  }

  [[nodiscard]] std::string element_type(const loop::Buffer& buffer) const {
    return (survey_.written.contains(buffer.id) ? "" : "const ") + memory_type(buffer.dtype);
  }

  void open_memory(const loop::Routine& kernel) {
    for (const loop::Local& local : survey_.locals) {
      line("LOCAL({}, {}, {});", memory_type(local.buffer.dtype), name_of(local.buffer),
           local.elements);
    }
    for (const loop::Buffer& buffer : kernel.buffers) {
      // What is written may be read by other items, after a barrier.
      line("GLOBAL {0}*{1} {2} = OPEN({0}, {2});", element_type(buffer),
           survey_.written.contains(buffer.id) ? "" : " RESTRICT", name_of(buffer));
    }
    if (!heeds_status_) return;
    line("GLOBAL i32* status = OPEN(i32, status);");
    survey_.has_barriers ? line("bool sound = *status == 0;") : line("if (*status != 0) return;");
  }

  void bind(const sym::Symbol& symbol, LaneTexts values) {
    const std::string type = index_type(symbol.bounds());
    for (std::string& value : values) {
      const std::string name = fmt::format("s{}", symbols_++);
      line("const {0} {1} = ({0}){2};", type, name, std::exchange(value, name));
    }
    indices_.bind(symbol, std::move(values));
  }

  [[nodiscard]] const std::string& operand(const Instruction& at, std::size_t position,
                                           int lane) const {
    return in_lane(registers_.at(at.operands[position].id), lane);
  }

  /// Declares the result, with `value_in` each of `lanes`.
  void give(const Instruction& at, int lanes, const std::function<std::string(int)>& value_in) {
    const bool changes = std::holds_alternative<loop::Variable>(at.operation);
    LaneTexts names(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      names[lane] = fmt::format("r{}{}", at.result->id, lanes == 1 ? "" : fmt::format("_{}", lane));
      line("{0}{1} {2} = ({1})({3});", changes ? "" : "const ", register_type(at.result->dtype),
           names[lane], value_in(lane));
    }
    registers_[at.result->id] = std::move(names);
  }

  /// The same, for a function of the operands in one lane.
  void give(const Instruction& at, const std::function<std::string(const LaneTexts&)>& value_of) {
    give(at, at.result->lanes, [&](int lane) {
      LaneTexts x(at.operands.size());
      for (std::size_t i = 0; i < x.size(); ++i) x[i] = operand(at, i, lane);
      return value_of(x);
    });
  }

  void print(const loop::Block& block) {
    for (const Instruction& at : block) {
      std::visit([&](const auto& operation) { print(operation, at); }, at.operation);
    }
  }

  static void print(const auto& /*operation*/, const Instruction& at) {
    fail("a GPU's kernel cannot have: {}", to_string(at));
  }

  // Values.

  void print(const loop::Literal& op, const Instruction& at) {
    give(at, 1, [&](int) { return literal_text(op.value); });
  }
  void print(const loop::Splat&, const Instruction& at) {
    give(at, 1, [&](int) { return operand(at, 0, 0); });
  }
  void print(const loop::Shuffle& op, const Instruction& at) {
    const int given = at.operands[0].lanes;
    give(at, at.result->lanes,
         [&](int lane) { return operand(at, op.lanes[lane] / given, op.lanes[lane] % given); });
  }
  void print(const loop::Index& op, const Instruction& at) {
    give(at, at.result->lanes, [&](int lane) { return indices_.print(op.value, lane); });
  }
  void print(const loop::Unary& op, const Instruction& at) {
    give(at, [&](const LaneTexts& x) { return unary_text(op.op, at.result->dtype, x[0]); });
  }
  void print(const loop::Binary& op, const Instruction& at) {
    give(at, [&](const LaneTexts& x) { return binary_text(op.op, at.result->dtype, x[0], x[1]); });
  }
  void print(const loop::Compare& op, const Instruction& at) {
    give(at, [&](const LaneTexts& x) { return compare_text(op.op, x[0], x[1]); });
  }
  void print(const loop::Select&, const Instruction& at) {
    give(at, [](const LaneTexts& x) { return fmt::format("{} ? {} : {}", x[0], x[1], x[2]); });
  }
  void print(const loop::MultiplyAdd&, const Instruction& at) {
    give(at, [](const LaneTexts& x) { return fmt::format("fma({})", fmt::join(x, ", ")); });
  }
  void print(const loop::Cast&, const Instruction& at) {
    give(at, [&](const LaneTexts& x) {
      return cast_text(at.operands[0].dtype, at.result->dtype, x[0]);
    });
  }
  void print(const loop::Bitcast&, const Instruction& at) {
    give(at, [&](const LaneTexts& x) {
      return bitcast_text(at.operands[0].dtype, at.result->dtype, x[0]);
    });
  }
  void print(const loop::Variable&, const Instruction& at) {
    give(at, [](const LaneTexts& x) { return x[0]; });
  }
  void print(const loop::ReduceLanes& op, const Instruction& at) {
    const std::string type = register_type(at.result->dtype);
    const std::string total = fmt::format("r{}", at.result->id);
    line("{} {} = {};", type, total, operand(at, 0, 0));
    for (int lane = 1; lane < at.operands[0].lanes; ++lane) {
      line("{} = ({})({});", total, type,
           binary_text(op.op, at.result->dtype, total, operand(at, 0, lane)));
    }
    registers_[at.result->id] = {total};
  }
  void print(const loop::Assign&, const Instruction& at) {
    for (int lane = 0; lane < at.operands[0].lanes; ++lane) {
      line("{} = {};", operand(at, 0, lane), operand(at, 1, lane));
    }
  }
  void print(const loop::Bind& op, const Instruction& at) {
    LaneTexts values(at.operands[0].lanes);
    for (int lane = 0; lane < std::ssize(values); ++lane) values[lane] = operand(at, 0, lane);
    bind(op.symbol, std::move(values));
  }
  void print(const loop::Lanes& op, const Instruction&) {
    indices_.bind_lanes(op.symbol, op.count);
  }

  // Memory.

  /// A load or a store, of four lanes at once if it can be.
  struct Access {
    /// The end of the function's name; absent if it goes lane by lane.
    std::optional<std::string> vector_form;
    LaneTexts elements;
    /// Each is empty if there is none.
    LaneTexts conditions;
  };

  [[nodiscard]] Access access(const loop::Address& address, int lanes, const Instruction& at,
                              std::size_t mask, bool needs_soundness) const {
    const bool is_local =
        std::ranges::count(survey_.locals, address.buffer, &loop::Local::buffer) > 0;
    const bool has_mask = mask < at.operands.size();
    Access result;
    if (lanes == 4 && indices_.is_contiguous(address.offset) &&
        (!has_mask || at.operands[mask].lanes == 1)) {
      result.vector_form = is_local ? "4_aligned" : "4";
      lanes = 1;
    }
    for (int lane = 0; lane < lanes; ++lane) {
      result.elements.push_back(
          fmt::format("{}[{}]", name_of(address.buffer), indices_.print(address.offset, lane)));
      result.conditions.push_back(
          both(needs_soundness && survey_.has_barriers && !is_local ? "sound" : "",
               has_mask ? operand(at, mask, lane) : ""));
    }
    return result;
  }

  void print(const loop::Load& op, const Instruction& at) {
    const Access from = access(op.address, at.result->lanes, at, 0, survey_.can_fail);
    const auto guarded = [&](int lane, const std::string& value, const std::string& zero) {
      const std::string& condition = from.conditions[lane];
      return condition.empty() ? value : fmt::format("{} ? {} : {}", condition, value, zero);
    };
    if (!from.vector_form) {
      give(at, at.result->lanes, [&](int lane) { return guarded(lane, from.elements[lane], "0"); });
      return;
    }
    const std::string type = memory_type(at.result->dtype);
    line("const {}x4 v{} = {};", type, at.result->id,
         guarded(0, fmt::format("load{}(&{})", *from.vector_form, from.elements[0]),
                 fmt::format("FOUR({}, 0, 0, 0, 0)", type)));
    give(at, 4, [&](int lane) { return fmt::format("v{}.{}", at.result->id, "xyzw"[lane]); });
  }

  void print(const loop::Store& op, const Instruction& at) {
    const Access to = access(op.address, at.operands[0].lanes, at, 1, heeds_status_);
    for (int lane = 0; lane < std::ssize(to.elements); ++lane) {
      const std::string test =
          to.conditions[lane].empty() ? "" : "if (" + to.conditions[lane] + ") ";
      if (to.vector_form) {
        line("{}store{}(&{}, FOUR({}, {}, {}, {}, {}));", test, *to.vector_form, to.elements[0],
             memory_type(op.address.buffer.dtype), operand(at, 0, 0), operand(at, 0, 1),
             operand(at, 0, 2), operand(at, 0, 3));
      } else {
        line("{}{} = {};", test, to.elements[lane], operand(at, 0, lane));
      }
    }
  }

  void print(const loop::Alias& op, const Instruction&) {
    line("GLOBAL {0}* {1} = (GLOBAL {0}*)&{2}[{3}];", element_type(op.buffer), name_of(op.buffer),
         name_of(op.start.buffer), indices_.print(op.start.offset));
  }
  /// It has been declared at the top.
  static void print(const loop::Local&, const Instruction&) {}
  void print(const loop::Barrier&, const Instruction&) { line("BARRIER;"); }

  // Control.

  void print(const loop::For& op, const Instruction&) {
    const std::string type = std::max(index_type(op.begin.bounds()), index_type(op.end.bounds()));
    const std::string name = fmt::format("s{}", symbols_++);
    indices_.bind(op.index, {name});
    if (is_short_and_straight(op)) line("#pragma unroll");
    nested(fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", type, name,
                       indices_.print(op.begin), indices_.print(op.end)),
           [&] { print(op.body); });
  }
  void print(const loop::While& op, const Instruction& at) {
    nested("while (" + operand(at, 0, 0) + ")", [&] { print(op.body); });
  }
  void print(const loop::If& op, const Instruction& at) {
    if (op.then_block.empty() && op.else_block.empty()) return;
    nested("if (" + operand(at, 0, 0) + ")", [&] { print(op.then_block); });
    if (!op.else_block.empty()) nested("else", [&] { print(op.else_block); });
  }
  void print(const loop::Fail& op, const Instruction& at) {
    // What follows from a failure is none of its own.
    line("{}report(status, {}, {});", survey_.has_barriers ? "if (sound) " : "", op.code,
         at.operands.empty() ? "0" : operand(at, 0, 0));
    survey_.has_barriers ? line("sound = false;") : line("return;");
  }
  /// Nothing reaches a running kernel.
  static void print(const loop::Poll&, const Instruction&) {}

  const Survey& survey_;
  bool heeds_status_;
  std::string& text_;
  std::size_t indent_ = 0;
  int symbols_ = 0;
  IndexPrinter indices_;
  std::unordered_map<int, LaneTexts> registers_;
};

}  // namespace

runtime::GpuCode print_kernels(const loop::Program& program, const GpuTarget& target) {
  verify(program);
  const std::vector<Survey> surveys(program.routines.begin(), program.routines.end());
  if (!target.has_f64 && std::ranges::any_of(surveys, &Survey::uses_f64)) {
    fail("{} ({}) has no f64, which this program needs",
         to_string(Place{target.device, target.index}), target.name);
  }
  runtime::GpuCode code = {.can_fail = std::ranges::any_of(surveys, &Survey::can_fail)};
  code.image =
      target.device == Device::cuda ? embedded::cuda_prelude_cu : embedded::opencl_prelude_cl;
  code.image += embedded::shared_functions_cl;
  for (const loop::Routine& routine : program.routines) {
    const std::size_t position = code.kernels.size();
    code.kernels.push_back(
        {fmt::format("{}_{}", routine.name, position), routine.group_size,
         static_cast<int>(routine.buffers.size()),
         static_cast<int>(routine.integers.size() - loop::implicit_kernel_integers)});
    if (routine.kind == loop::Routine::Kind::blas) continue;
    KernelPrinter(surveys[position], code.can_fail, code.image)
        .print(routine, code.kernels.back().name);
  }
  return code;
}

}  // namespace plait::backend::gpu
