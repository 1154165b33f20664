#include "schedule/cpu/gemm/microkernel.hpp"

#include <fmt/core.h>

#include "schedule/cpu/gemm/microkernel_loops.hpp"

namespace plait::schedule::cpu {
namespace {

std::string microkernel_name(const Microkernel& kind, const KnownOfCall& known) {
  const auto text = [](const std::optional<std::int64_t>& x) {
    return x ? std::to_string(*x) : "any";
  };
  return fmt::format("panel_{}_{}x{}_of_{}_by_{}_into_{}{}{}{}", to_string(kind.dtype), kind.height,
                     kind.columns, kind.width, text(known.stride), text(known.sums_stride),
                     known.is_plain ? "_plain" : "", kind.prefetches ? "" : "_cached",
                     to_string(kind.format));
}

loop::Routine emit_dequantizing(std::string name, const Microkernel& kind, int lanes) {
  const PanelFormat& format = kind.format;
  loop::Builder builder;
  const loop::Buffer wide = builder.new_buffer(kind.dtype);
  const loop::Buffer panel = builder.new_buffer(format.stored.value());
  const std::vector<loop::Buffer> tables = format.new_tables(builder);
  const Symbol segments = Symbol::extent("segments");
  const Symbol length = Symbol::extent("length");
  const Symbol ahead = Symbol::bounded("ahead");
  const Expr lane = builder.lanes(lanes);

  builder.repeat(segments, [&](const Expr& segment) {
    const Expr first = builder.let(segment * length * kind.width);
    std::vector<loop::Address> rows;
    rows.reserve(tables.size());
    for (const loop::Buffer& table : tables) {
      rows.push_back({table, format.table_offset(kind.width, segment, length, 0)});
    }
    const PanelReader reader(builder, format, kind.dtype, lanes, kind.width, kind.width,
                             {panel, first}, rows);
    builder.repeat(length, [&](const Expr& step) {
      const Expr start = first + step * kind.width;
      for (int i = 0; i < kind.width; i += elements_in_a_line(panel.dtype)) {
        builder.emit(loop::Prefetch{{panel, ahead + start + i}});
      }
      const std::vector<Register> words = reader.load(step);
      Expr place = start * format.group + lane;
      for (int part = 0; part < format.group; ++part) {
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
  const KnownOfCall known = {call.stride.constant(), call.sums_stride.constant(),
                             call.segments == 1 && mod(call.length, unroll_factor) == 0};
  const std::string name = microkernel_name(kind, known);
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine =
      writer.library.helper(name, [&] { return emit_microkernel(name, kind, lanes, known); });
  loop::Call made = {
      routine,
      ir::joined(
          {call.left, {call.row_offsets, 0}, {call.segment_offsets, 0}, call.panel, call.sums},
          call.tables),
      {call.rows, call.segments, call.length, call.stride, call.sums_stride, call.accumulate,
       call.ahead, call.panel_stride, call.table_stride}};
  std::vector<RowHint> hints = call.hints;
  hints.resize(hint_count(kind), {call.sums, 0});
  for (const auto& [start, distance] : hints) {
    made.buffers.push_back({writer.builder.alias(DType::u8, start), 0});
    made.integers.push_back(distance * static_cast<std::int64_t>(byte_size(start.buffer.dtype)));
  }
  writer.builder.emit(std::move(made));
}

void dequantize_panel(KernelWriter& writer, const Microkernel& kind, const MicrokernelCall& call,
                      loop::Buffer wide) {
  const std::string name = fmt::format("dequantize_{}{}", kind.width, to_string(kind.format));
  const int lanes = writer.library.target().lanes(kind.dtype);
  const int routine =
      writer.library.helper(name, [&] { return emit_dequantizing(name, kind, lanes); });
  writer.builder.emit(loop::Call{routine,
                                 ir::joined({{wide, 0}, call.panel}, call.tables),
                                 {call.segments, call.length, call.ahead}});
}

}  // namespace plait::schedule::cpu
