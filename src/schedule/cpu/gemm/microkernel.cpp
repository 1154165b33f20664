#include "schedule/cpu/gemm/microkernel.hpp"

#include <fmt/format.h>

#include "schedule/cpu/gemm/microkernel_loops.hpp"
#include "schedule/cpu/gemm/panel_prefetcher.hpp"

namespace plait::schedule::cpu {
namespace {

std::string microkernel_name(const Microkernel& kind, const KnownOfCall& known) {
  const auto text = [](const std::optional<std::int64_t>& x) {
    return x ? std::to_string(*x) : "any";
  };
  return fmt::format("panel_{}_{}x{}_of_{}_by_{}_into_{}_for_{}{}{}{}{}{}{}", to_string(kind.dtype),
                     kind.height, kind.columns, kind.width, text(known.stride),
                     text(known.sums_stride), text(known.length), known.is_plain ? "_plain" : "",
                     known.looks_ahead ? "" : "_alone", kind.prefetches ? "" : "_cached",
                     kind.is_strided ? "_strided" : "", known.prefetches_left ? "_ahead_left" : "",
                     to_string(kind.format));
}

loop::Routine emit_unpacking(std::string name, const Microkernel& kind, int lanes) {
  const PanelFormat& format = kind.format;
  loop::Builder builder;
  const loop::Buffer wide = builder.new_buffer(format.unpacked().stored.value_or(kind.dtype));
  const loop::Buffer panel = builder.new_buffer(format.stored.value());
  const std::vector<loop::Buffer> tables = new_buffers(builder, format.tables);
  const Symbol segments = Symbol::extent("segments");
  const Symbol length = Symbol::extent("length");
  const Symbol ahead = Symbol::bounded("ahead");
  const Expr lane = builder.lanes(lanes);
  const int step_size = format.step_size(kind.width);
  const Expr table_ahead = builder.let(format.table_distance(ahead, length));

  builder.repeat(segments, [&](const Expr& segment) {
    const Expr first = builder.let(segment * length);
    std::vector<loop::Address> rows;
    rows.reserve(tables.size());
    for (const loop::Buffer& table : tables) {
      rows.push_back({table, format.table_offset(kind.width, segment, length, 0)});
    }
    prefetch_table_rows(builder, rows, kind.width, table_ahead);
    const PanelReader reader(builder, format, kind.dtype, lanes, kind.width, kind.width,
                             {panel, first * step_size}, rows, step_size);
    builder.repeat(length, [&](const Expr& step) {
      for (int i = 0; i < step_size; i += elements_in_a_line(panel.dtype)) {
        builder.emit(loop::Prefetch{{panel, ahead + (first + step) * step_size + i}});
      }
      const std::vector<Register> words = reader.load(step);
      Expr place = (first + step) * kind.width * format.parts() + lane;
      for (int part = 0; part < format.parts(); ++part) {
        for (const Register& vector : reader.decode(words, step, part)) {
          builder.store({wide, place}, vector);
          place = place + lanes;
        }
      }
    });
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = ir::joined({wide, panel}, tables),
          .integers = {segments, length, ahead},
          .body = builder.finish()};
}

}  // namespace

void multiply_panel(KernelWriter& writer, const Microkernel& kind, const MicrokernelCall& call) {
  // Only these kinds touch the sums often enough to repay code for each stride.
  const bool sums_in_memory = kind.format.is_scaled() || kind.format.has_limits();
  const KnownOfCall known = {
      .stride = call.stride.constant(),
      .sums_stride = sums_in_memory ? call.sums_stride.constant() : std::nullopt,
      .length = short_length(kind.format, call),
      .is_plain = call.segments == 1 && mod(call.length, unroll_factor) == 0,
      .looks_ahead = call.ahead != 0,
      .prefetches_left = call.upcoming.has_value()};
  const std::string name = microkernel_name(kind, known);
  const Target& target = writer.library.target();
  const int routine =
      writer.library.helper(name, [&] { return emit_microkernel(name, kind, target, known); });
  loop::Call made = {
      routine,
      ir::joined(
          {call.left, {call.row_offsets, 0}, {call.segment_offsets, 0}, call.panel, call.sums},
          ir::joined(call.tables, call.left_tables)),
      {call.rows, call.segments, call.length, call.stride, call.sums_stride, call.accumulate,
       call.ahead, call.panel_stride, call.table_stride, call.step_stride, call.hinted_lines}};
  std::vector<RowHint> hints = call.hints;
  hints.resize(hint_count(kind), {call.sums, 0, 0});
  for (const auto& [start, stride, group_stride] : hints) {
    made.buffers.push_back({writer.builder.alias(DType::u8, start), 0});
    const auto bytes = static_cast<std::int64_t>(byte_size(start.buffer.dtype));
    made.integers = ir::joined(made.integers, {stride * bytes, group_stride * bytes});
  }
  if (call.upcoming) {
    made.buffers =
        ir::joined(made.buffers, {call.upcoming->start, {call.upcoming->row_offsets, 0}});
    made.integers.push_back(call.upcoming->step_stride);
  }
  writer.builder.emit(std::move(made));
}

void unpack_panel(KernelWriter& writer, const Microkernel& kind, const MicrokernelCall& call,
                  loop::Buffer wide) {
  const std::string name = fmt::format("unpack_{}{}", kind.width, to_string(kind.format));
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine =
      writer.library.helper(name, [&] { return emit_unpacking(name, kind, lanes); });
  writer.builder.emit(loop::Call{routine,
                                 ir::joined({{wide, 0}, call.panel}, call.tables),
                                 {call.segments, call.length, call.ahead}});
}

}  // namespace plait::schedule::cpu
