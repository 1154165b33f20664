#include "schedule/cpu/gemm/image_band.hpp"

#include "schedule/cpu/gemm/task/row_lines.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// So many pixels are transposed, and then widened while they are in level 1 or 2.
constexpr std::int64_t staged_pixels = 256;

class ImageBandEmitter {
 public:
  ImageBandEmitter(KernelWriter& writer, const ImageCopy& copy)
      : writer_(writer),
        builder_(writer.builder),
        copy_(copy),
        root_(writer.kernel.root),
        channels_(root_.shape().back()),
        lanes_(writer.library.target().lanes(DType::f32)) {
    if (copy.source.dtype() != root_.dtype()) {
      stage_ = writer.scratch(copy.source.dtype(), channels_ * staged_pixels);
    }
  }

  void emit() {
    const Band band = writer_.band.value();
    const Shape pixels = ir::first_of(root_.shape(), root_.rank() - 1);
    RowLines::of_last_axis(pixels).for_each_part(
        builder_, {band.begin, band.end}, [&](const RowLines::Part& part) { emit_line(part); });
  }

 private:
  void emit_line(const RowLines::Part& part) {
    const auto& [begin, end] = part.positions;
    const Shape& extents = copy_.source.shape();
    const Expr& left = copy_.before[root_.rank() - 2];
    Index source = {part.line.front(), 0};
    Expr count = max(min(end, left + extents.back()) - max(begin, left), 0);
    for (std::size_t axis = 1; axis < part.line.size(); ++axis) {
      source.push_back(part.line[axis] - copy_.before[axis]);
      count = count * builder_.let(max(
                          min(min(source.back() + 1, extents[axis + 1] - source.back()), 1), 0));
    }
    const Expr first = builder_.let(min(max(begin, left), end));
    const Range inside = {first, first + builder_.let(count)};
    if (copy_.fill) {
      fill(part.line, {begin, inside.begin});
      fill(part.line, {inside.end, end});
    }
    builder_.when_less(inside.begin, inside.end, [&] {
      const loop::Address from =
          writer_.address_of(copy_.source, ir::joined(source, {first - left}));
      source[1] = 1;
      const Expr plane =
          writer_.address_of(copy_.source, ir::joined(source, {first - left})).offset - from.offset;
      transpose_pixels({from, plane}, inside.end - inside.begin, place_of(part.line, first));
    });
  }

  loop::Address place_of(const Index& line, const Expr& position) {
    return writer_.address_of(root_, ir::joined(line, {position, 0}));
  }

  /// Stores `element` at each of so many pixels' channels, from `to` on.
  void store_all(const loop::Address& to, const Expr& pixels,
                 const std::function<Register(Evaluator&, const Expr&)>& element) {
    const loop::Buffer start = builder_.alias(to.buffer.dtype, to);
    for_each_vector(builder_, builder_.let(max(pixels, 0)) * channels_, lanes_,
                    [&](const Expr& position, const Strip& strip) {
                      Evaluator evaluator = Evaluator(writer_).within(strip);
                      evaluator.store({start, position}, element(evaluator, position));
                    });
  }

  void fill(const Index& line, const Range& positions) {
    store_all(place_of(line, positions.begin), positions.end - positions.begin,
              [&](Evaluator&, const Expr&) { return builder_.literal(copy_.fill.value()); });
  }

  void transpose_pixels(const StridedRows& from, const Expr& pixels, const loop::Address& to) {
    if (!stage_) return transpose_exactly(writer_, from, channels_, pixels, {to, channels_});
    const loop::Buffer stage = *stage_;
    builder_.repeat(ceil_div(pixels, staged_pixels), [&](const Expr& block) {
      const Expr first = block * staged_pixels;
      const Expr count = builder_.let(min(pixels - first, staged_pixels));
      transpose_exactly(writer_, {{from.start.buffer, from.start.offset + first}, from.stride},
                        channels_, count, {{stage, 0}, channels_});
      store_all({to.buffer, to.offset + first * channels_}, count,
                [&](Evaluator& evaluator, const Expr& position) {
                  return builder_.cast(evaluator.load({stage, position}), root_.dtype());
                });
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const ImageCopy& copy_;
  const Value& root_;
  Expr channels_;
  int lanes_;
  std::optional<loop::Buffer> stage_;
};

}  // namespace

void emit_image_band(KernelWriter& writer, const ImageCopy& copy) {
  ImageBandEmitter(writer, copy).emit();
}

}  // namespace plait::schedule::cpu
