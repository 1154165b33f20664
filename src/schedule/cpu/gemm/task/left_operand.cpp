#include "schedule/cpu/gemm/task/left_operand.hpp"

namespace plait::schedule::cpu {
namespace {

/// A copy of a transposed left operand pays if so many panels read it.
constexpr int least_readers_of_a_copy = 4;
/// Steps that are nearer, in cache lines, are as good as a copy.
constexpr int least_lines_between_copied_steps = 4;
/// Steps that are so far apart, in cache lines, are each in a page of their own, and may all fall
/// into one set of the cache. A copy then pays at once.
constexpr int lines_in_a_page = 64;
/// An operand of which so many fit in level 2 is likely to be there already.
constexpr int prefetched_parts_of_level2 = 8;

/// Within the first row of the first batch.
Expr offset_along_k(KernelWriter& writer, const Product& product, const Index& k) {
  const Element element = product.left(Index(product.batch.size()), Index(product.rows.size()), k);
  return writer.address_of(element.value, element.index).offset;
}

}  // namespace

Segments find_segments(KernelWriter& writer, const Product& product, const PanelFormat& format) {
  if (format.is_scaled()) {
    Shape blocks = product.depth;
    blocks.back() = floor_div(blocks.back(), product.block_size);
    return {
        .axes = blocks, .length = product.block_size / format.group, .unit = product.block_size};
  }
  const Index index = fresh_index(product.depth);
  const Expr offset = offset_along_k(writer, product, index);
  Segments segments = {.axes = product.depth};
  for (std::size_t axis = index.size(); axis-- > 0; segments.axes.pop_back()) {
    if (format.weights != nullptr && axis + 1 < index.size()) break;
    const std::optional<Symbol> symbol = index[axis].symbol();
    if (!symbol) continue;
    const Expr stride = stride_of(offset, *symbol).value();
    if (segments.length == 1) segments.stride = stride;
    if (stride != segments.stride * segments.length) break;
    segments.length = segments.length * product.depth[axis];
  }
  segments.length = floor_div(segments.length, format.group * format.split);
  segments.stride = segments.stride * format.split;
  return segments;
}

loop::Address left_address(KernelWriter& writer, const Product& product, const Index& batch,
                           const Index& row) {
  const Element element = product.left(batch, row, Index(product.depth.size()));
  return writer.address_of(element.value, element.index);
}

LeftOperand::LeftOperand(KernelWriter& writer, const Product& product, const GemmTask& task,
                         const Segments& segments, const Expr& most_segments,
                         std::int64_t most_steps)
    : writer_(writer),
      product_(product),
      task_(task),
      segments_(segments),
      most_steps_(most_steps),
      line_(elements_in_a_line(product.dtype)),
      lines_(product.rows,
             [&](const Index& row) {
               return std::vector{left_address(writer, product, task.batch, row).offset};
             }),
      row_offsets_(writer.scratch(DType::i64, task.most_rows)),
      segment_offsets_(writer.scratch(DType::i64, most_segments)) {
  loop::Builder& builder = writer.builder;
  if (should_pack()) {
    packed_ =
        writer.scratch(product.dtype, sym::ceil_div(task.most_rows, line_) * line_ * most_steps);
  }
  const std::int64_t bytes = likely(product.left_source.type().elements()) *
                             static_cast<std::int64_t>(byte_size(product.left_source.dtype()));
  const bool has_steps_apart =
      segments.unit > 1 ? product.depth.size() > 1 && product.value.as<ir::Contract>() != nullptr
                        : segments.stride != 1;
  if (bytes * prefetched_parts_of_level2 > writer.library.target().level2_bytes &&
      has_steps_apart && has_neighbouring_rows()) {
    source_offsets_ = packed_ ? writer.scratch(DType::i64, task.most_rows) : row_offsets_;
  }
  lines_.for_each_row(builder, task.rows, [&](const Expr& row, const Index& index) {
    const Expr source = left_address(writer, product, task.batch, index).offset;
    const Expr offset =
        packed_ ? floor_div(row, line_) * line_ * most_steps + mod(row, line_) : source;
    builder.store({row_offsets_, row}, builder.index(floor_div(offset, segments.unit)));
    if (packed_ && source_offsets_) builder.store({*source_offsets_, row}, builder.index(source));
  });
  first_row_ = unflatten(product.rows, task.rows.begin);
  for (Expr& position : first_row_) position = builder.bind(builder.index(position));
}

/// A transposed left operand has each step far from the last, where neither the cache's sets nor
/// its prefetcher serve it well.
bool LeftOperand::should_pack() const {
  const std::int64_t apart = likely(segments_.stride) / line_;
  const bool has_many_readers =
      likely(product_.columns) >= std::int64_t{least_readers_of_a_copy} * product_.width;
  if (product_.panels.dtype() != product_.dtype || product_.split > 1 || segments_.count() != 1 ||
      lines_.length() == 1 ||
      apart < (has_many_readers ? least_lines_between_copied_steps : lines_in_a_page)) {
    return false;
  }
  const bool has_long_lines = lines_.length() == sym::product(product_.rows) ||
                              likely(lines_.length()) >= 2 * std::int64_t{line_};
  return has_long_lines && has_neighbouring_rows();
}

bool LeftOperand::has_neighbouring_rows() const {
  if (lines_.length() == 1) return false;
  const Symbol position = Symbol::index("position", lines_.length());
  const Index row = lines_.row_at(lines_.some_line(), position);
  return stride_of(left_address(writer_, product_, task_.batch, row).offset, position) ==
         Expr(segments_.unit);
}

Expr LeftOperand::offset_of_segment(const Expr& segment) const {
  Index k = unflatten(segments_.axes, segment);
  k.resize(product_.depth.size(), 0);
  if (segments_.unit > 1) k.back() = k.back() * segments_.unit;
  return offset_along_k(writer_, product_, k) -
         offset_along_k(writer_, product_, Index(product_.depth.size()));
}

void LeftOperand::enter_segments(const Range& segments) {
  loop::Builder& builder = writer_.builder;
  builder.repeat(segments.end - segments.begin, [&](const Expr& segment) {
    const Expr offset = offset_of_segment(segments.begin + segment);
    builder.store({segment_offsets_, segment}, builder.index(floor_div(offset, segments_.unit)));
  });
}

void LeftOperand::enter_steps(const Range& steps) {
  if (!packed_) return;
  loop::Builder& builder = writer_.builder;
  const loop::Buffer copy = *packed_;
  const bool is_one_line = lines_.length() == sym::product(product_.rows);
  lines_.for_each_part(builder, task_.rows, [&](const RowLines::Part& part) {
    const loop::Address line =
        left_address(writer_, product_, task_.batch, lines_.row_at(part.line, 0));
    const loop::Buffer from =
        builder.alias(line.buffer.dtype, {line.buffer, line.offset - part.origin});
    const Range rows = {builder.let(max(part.origin + part.positions.begin, 0)),
                        builder.let(part.origin + part.positions.end)};
    builder.repeat(steps.begin, steps.end, [&](const Expr& step) {
      const auto copy_vector = [&](const Expr& row, const Strip& strip) {
        const Expr lane = strip.varying.front();
        Evaluator evaluator = Evaluator(writer_).within(strip);
        const Register elements = evaluator.load({from, step * segments_.stride + row});
        const Expr place = (row - lane) * most_steps_ + (step - steps.begin) * line_ + lane;
        // Another line may have the rest of the vector.
        builder.store({copy, place}, elements, is_one_line ? std::nullopt : strip.mask);
      };
      for_each_vector_within(builder, task_.most_rows, line_, rows, false, copy_vector);
    });
  });
}

void LeftOperand::describe(MicrokernelCall& call, const Expr& k) const {
  const loop::Buffer source =
      left_address(writer_, product_, task_.batch, Index(product_.rows.size())).buffer;
  call.left = packed_ ? loop::Address{*packed_, 0} : loop::Address{source, k * segments_.stride};
  call.stride = packed_ ? line_ : segments_.stride;
  for (const Value& table : product_.left_tables) {
    call.left_tables.push_back(writer_.address_of(table, Index(table.rank())));
  }
  call.row_offsets = row_offsets_;
  call.segment_offsets = segment_offsets_;
}

/// After the last block of K come the next task's rows.
std::optional<UpcomingLeft> LeftOperand::upcoming(const Range& segments, const Range& steps,
                                                  const Expr& is_wanted) const {
  if (!source_offsets_) return std::nullopt;
  loop::Builder& builder = writer_.builder;
  const auto one_if = [&](const Expr& excess) { return builder.let(max(min(excess, 1), 0)); };
  const Expr has_steps = one_if(segments_.length - steps.end);
  const Expr has_segments = one_if(segments_.count() - segments.end);
  const Expr next = builder.let(has_segments * segments.end);
  const Expr beyond = builder.let(offset_of_segment(next) - offset_of_segment(segments.begin) +
                                  (1 - has_segments) * task_.row_count() * segments_.unit);
  const Expr distance = builder.let(beyond + has_steps * (steps.end * segments_.stride - beyond));
  // The blocks of a tile's rows are one stretch of memory, and a step has two terms of each.
  const Expr stride = segments_.unit > 1 ? Expr(2 * tile_rows) : segments_.stride;
  const loop::Buffer source =
      left_address(writer_, product_, task_.batch, Index(product_.rows.size())).buffer;
  return UpcomingLeft{{source, is_wanted * distance}, *source_offsets_, is_wanted * stride};
}

}  // namespace plait::schedule::cpu
