#include "schedule/cpu/gemm/task/epilogue.hpp"

#include <fmt/format.h>

#include <numeric>

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// Sums that are at most so far apart are loaded as they lie, and put in order by shuffles.
constexpr std::int64_t most_stride_without_transposing = 4;

Register every_other_lane(loop::Builder& builder, Register a, Register b, int first) {
  std::vector<int> lanes(a.lanes);
  for (int lane = 0; lane < a.lanes; ++lane) lanes[lane] = 2 * lane + first;
  return builder.shuffle(a, b, std::move(lanes));
}

/// `a0 b0 a1 b1 ...`
Register zip_lanes(loop::Builder& builder, Register a, Register b) {
  std::vector<int> lanes(2 * std::size_t(a.lanes));
  for (int lane = 0; lane < 2 * a.lanes; ++lane) lanes[lane] = lane % 2 * a.lanes + lane / 2;
  return builder.shuffle(a, b, std::move(lanes));
}

/// Replaces each `split` neighbours by their total, and closes the gaps.
loop::Routine folding_routine(std::string name, DType dtype, int lanes, int split) {
  loop::Builder builder;
  const loop::Buffer sums = builder.new_buffer(dtype);
  const Symbol totals = Symbol::extent("totals");
  const Expr lane = builder.lanes(lanes);
  builder.repeat(ceil_div(Expr(totals), lanes), [&](const Expr& vector) {
    std::vector<Register> parts(split);
    for (int i = 0; i < split; ++i) {
      parts[i] = builder.load({sums, (vector * split + i) * lanes + lane}, lanes);
    }
    for (; parts.size() > 1; parts.resize(parts.size() / 2)) {
      for (std::size_t i = 0; i < parts.size(); i += 2) {
        const Register even = every_other_lane(builder, parts[i], parts[i + 1], 0);
        const Register odd = every_other_lane(builder, parts[i], parts[i + 1], 1);
        parts[i / 2] = builder.binary(BinaryOp::add, even, odd);
      }
    }
    builder.store({sums, vector * lanes + lane}, parts.front());
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = {sums},
          .integers = {totals},
          .body = builder.finish()};
}

class EpilogueEmitter {
 public:
  EpilogueEmitter(KernelWriter& writer, const Product& product, const GemmTask& task,
                  const EpilogueOrder& order, const Expr& first_panel)
      : writer_(writer),
        builder_(writer.builder),
        product_(product),
        task_(task),
        order_(order),
        lanes_(order.lanes),
        stride_(task.most_columns),
        columns_(
            {first_panel * product.width, min(task.panels.end * product.width, product.columns)}) {}

  void emit() {
    if (product_.split > 1) fold_split_sums();
    order_.direction == EpilogueOrder::Direction::along_rows ? along_rows() : along_columns();
  }

 private:
  /// Gives the sums of the column with that `number`, at the lanes' `position` in a line.
  using LoadSums = std::function<Register(Evaluator&, const Expr& number, const Expr& origin,
                                          const Expr& position)>;

  void fold_split_sums() {
    const int lanes = writer_.library.target().lanes(product_.dtype);
    const std::string name =
        fmt::format("fold_{}_by_{}", to_string(product_.dtype), product_.split);
    const int routine = writer_.library.helper(
        name, [&] { return folding_routine(name, product_.dtype, lanes, product_.split); });
    builder_.emit(loop::Call{routine, {{task_.sums, 0}}, {task_.row_count() * stride_}});
  }

  void along_columns() {
    const RoundingEpilogue rounding(writer_, stride_);
    const Range vectors = {floor_div(columns_.begin, lanes_), ceil_div(columns_.end, lanes_)};
    order_.lines.for_each_row(builder_, task_.rows, [&](const Expr& row, const Index& index) {
      const auto finish = [&](const Expr& column, const Strip& strip) {
        const Expr place = column - columns_.begin;
        const Register sum = builder_.load({task_.sums, row * stride_ + place}, lanes_);
        rounding.staging(Evaluator(writer_).within(strip), place)
            .finish_anchor(product_.result_index(task_.batch, index, column), sum);
      };
      for_each_vector(builder_, product_.columns, lanes_, vectors, finish);
      const Index first = product_.result_index(task_.batch, index, columns_.begin);
      rounding.enqueue(0, writer_.kernel.root_index(first), columns_.end - columns_.begin);
      rounding.advance(columns_.end - columns_.begin);
    });
    rounding.flush();
  }

  /// A vector's worth of columns at a time are transposed, with all their phases, and finished.
  void along_rows() {
    const std::int64_t phases = order_.phases;
    const Range numbers = {builder_.let(floor_div(columns_.begin, phases)),
                           builder_.let(floor_div(columns_.end, phases))};
    if (stride_ <= most_stride_without_transposing || byte_size(product_.dtype) != sizeof(float)) {
      return finish_lines(numbers, [&](Evaluator& evaluator, const Expr& number, const Expr& origin,
                                       const Expr& position) {
        const Expr column = order_.column_at(number, mod(position, phases)) - columns_.begin;
        return evaluator.load(
            {task_.sums, (origin + floor_div(position, phases)) * stride_ + column});
      });
    }
    // An odd number of cache lines, so that the columns fall into different sets.
    const std::int64_t pitch =
        ((ceil_div(Expr(task_.most_rows), lanes_).offset() + 1) | 1) * lanes_;
    // Phases that lie within one square are transposed with it, and others square by square.
    const bool are_apart = order_.phase_distance % lanes_ == 0;
    const std::int64_t squares = are_apart ? phases : 1;
    const std::int64_t together =
        are_apart ? lanes_ : std::lcm<std::int64_t>(phases * order_.phase_distance, lanes_);
    const std::int64_t each = together * squares / phases;
    const loop::Buffer turned =
        writer_.scratch(product_.dtype, together * squares * pitch + lanes_);

    builder_.repeat(ceil_div(numbers.end - numbers.begin, each), [&](const Expr& block) {
      const Expr first = builder_.let(numbers.begin + block * each);
      const Expr first_column = builder_.let(order_.column_at(first, 0));
      builder_.repeat(squares, [&](const Expr& phase) {
        const Expr from = first_column + phase * order_.phase_distance - columns_.begin;
        transpose(writer_, lanes_, {as_f32({task_.sums, from}), stride_}, task_.row_count(),
                  min(together, columns_.end - first_column),
                  {as_f32({turned, phase * together * pitch + lanes_}), pitch});
      });
      const auto load = [&](Evaluator& evaluator, const Expr& number, const Expr& origin,
                            const Expr& position) {
        const Expr column = are_apart ? number - first : order_.column_at(number - first, 0);
        const Expr lane = evaluator.strip().varying.front();
        const Expr row = origin + floor_div(position - lane, phases);
        return load_phases({turned, column * pitch + row + lanes_},
                           (are_apart ? together : order_.phase_distance) * pitch, phases, lanes_);
      };
      finish_lines({first, min(first + each, numbers.end)}, load);
    });
  }

  loop::Address as_f32(const loop::Address& address) {
    return {builder_.alias(DType::f32, address), 0};
  }

  /// So many `lanes`, taken in turn from `phases` rows that are `distance` apart.
  Register load_phases(const loop::Address& start, std::int64_t distance, std::int64_t phases,
                       int lanes) {
    if (phases == 1)
      return builder_.load({start.buffer, start.offset + builder_.lanes(lanes)}, lanes);
    const auto half = [&](const Expr& offset) {
      return load_phases({start.buffer, offset}, 2 * distance, phases / 2, lanes / 2);
    };
    const Register even = half(start.offset);
    return zip_lanes(builder_, even, half(start.offset + distance));
  }

  /// For all the task's rows, and the columns of the first phase that have these `numbers`.
  void finish_lines(const Range& numbers, const LoadSums& load) {
    const std::int64_t phases = order_.phases;
    const Expr length = order_.lines.length() * phases;
    const bool is_aligned = mod(length, lanes_) == 0 && !writer_.band;
    order_.lines.for_each_part(builder_, task_.rows, [&](const RowLines::Part& part) {
      builder_.repeat(numbers.begin, numbers.end, [&](const Expr& counter) {
        const Expr number = known_below(builder_, counter, floor_div(product_.columns, phases));
        const Range positions = {part.positions.begin * phases, part.positions.end * phases};
        for_each_vector_within(
            builder_, length, lanes_, positions, is_aligned,
            [&](const Expr& position, const Strip& strip) {
              Evaluator evaluator = Evaluator(writer_).within(strip);
              const Index row = order_.lines.row_at(part.line, floor_div(position, phases));
              const Expr column = order_.column_at(number, mod(position, phases));
              evaluator.finish_anchor(product_.result_index(task_.batch, row, column),
                                      load(evaluator, number, part.origin, position));
            });
      });
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Product& product_;
  const GemmTask& task_;
  const EpilogueOrder& order_;
  int lanes_;
  /// From one row of the sums to the next, once they are folded.
  std::int64_t stride_;
  Range columns_;
};

}  // namespace

void run_epilogue(KernelWriter& writer, const Product& product, const GemmTask& task,
                  const EpilogueOrder& order) {
  if (order.direction != EpilogueOrder::Direction::none) {
    EpilogueEmitter(writer, product, task, order, task.panels.begin).emit();
  } else if (task.sums_of_short_panel()) {
    const Expr whole = floor_div(product.columns, product.width);
    writer.builder.when_less(whole, task.panels.end,
                             [&] { EpilogueEmitter(writer, product, task, order, whole).emit(); });
  }
}

}  // namespace plait::schedule::cpu
