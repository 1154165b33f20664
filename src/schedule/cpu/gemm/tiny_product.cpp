// An *item* is a row, or in a batch a whole matrix. The loop takes as many items at a time as fill
// whole vectors. The lanes then read their operands in fixed patterns, which become shuffles.

#include "schedule/cpu/gemm/tiny_product.hpp"

#include <numeric>

#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

class TinyProductEmitter {
 public:
  TinyProductEmitter(KernelWriter& writer, const Product& product)
      : writer_(writer),
        builder_(writer.builder),
        product_(product),
        lanes_(writer.library.target().lanes(product.dtype)),
        is_batched_(sym::product(product.batch) != 1),
        columns_(product.columns.offset()),
        depth_(sym::product(product.depth).offset()),
        item_size_(columns_ * (is_batched_ ? sym::product(product.rows).offset() : 1)),
        together_(lanes_ / std::gcd<std::int64_t>(item_size_, lanes_)),
        vectors_(together_ * item_size_ / lanes_),
        rounding_(writer, vectors_ * lanes_),
        lane_(builder_.lanes(lanes_)) {}

  Expr emit() {
    const Range items = writer_.band
                            ? Range{writer_.band->begin, writer_.band->end}
                            : Range{0, product(is_batched_ ? product_.batch : product_.rows)};
    const Expr count = items.end - items.begin;
    const Boxes boxes = share_out(writer_, {ceil_div(count, together_)}, vectors_ * lanes_);
    // A single right operand stays in registers.
    for (std::int64_t i = 0; !is_batched_ && i < vectors_ * depth_; ++i) {
      Evaluator evaluator = Evaluator(writer_).within({lanes_, {lane_}});
      shared_right_.push_back(load_right(evaluator, place_of(0, i / depth_), i % depth_));
    }
    const auto& [begin, end] = boxes.ranges.front();
    const Expr whole = builder_.let(floor_div(count, together_));
    builder_.repeat(begin, min(end, whole), [&](const Expr& group) {
      emit_items(builder_.let(items.begin + group * together_), together_);
    });
    if (const Expr left_over = mod(count, together_); left_over != 0) {
      builder_.when_less(whole, end, [&] {
        emit_items(builder_.let(items.begin + whole * together_), builder_.let(left_over));
      });
    }
    rounding_.flush();
    return boxes.tasks;
  }

 private:
  struct Place {
    Index batch;
    Index row;
    Expr column;
  };

  /// Of the result that lies so far from the start of the item `first`.
  [[nodiscard]] Place place_at(const Expr& first, const Expr& offset) const {
    const Expr item = first + floor_div(offset, item_size_);
    const Expr row = is_batched_ ? floor_div(mod(offset, item_size_), columns_) : item;
    return {unflatten(product_.batch, item), unflatten(product_.rows, row), mod(offset, columns_)};
  }
  [[nodiscard]] Place place_of(const Expr& first, std::int64_t vector) const {
    return place_at(first, Expr(lane_) + vector * lanes_);
  }

  Register load_right(Evaluator& evaluator, const Place& place, std::int64_t k) {
    const Index index = product_.right_index(
        place.batch, unflatten(product_.column_axes, place.column), unflatten(product_.depth, k));
    return evaluator.load(writer_.address_of(product_.panels, index));
  }

  void emit_items(const Expr& first, const Expr& count) {
    const Expr results = count * item_size_;
    for (std::int64_t vector = 0; vector < vectors_; ++vector) {
      builder_.when_less(vector * lanes_, results, [&] { emit_vector(first, vector, results); });
    }
    const Place start = place_at(first, 0);
    rounding_.enqueue(
        0, writer_.kernel.root_index(product_.result_index(start.batch, start.row, 0)), results);
    rounding_.advance(results);
  }

  void emit_vector(const Expr& first, std::int64_t vector, const Expr& results) {
    const Expr offset = Expr(lane_) + vector * lanes_;
    Strip strip = {lanes_, {lane_}};
    if (!prove_less(offset, results)) {
      const Register offsets = builder_.index(offset, lanes_);
      strip.mask = builder_.compare(CompareOp::less, offsets, builder_.index(results));
    }
    Evaluator evaluator = Evaluator(writer_).within(strip);
    const Place place = place_of(first, vector);
    Register sum = builder_.literal(traits(product_.dtype).zero, lanes_);
    for (std::int64_t k = 0; k < depth_; ++k) {
      const Element element = product_.left(place.batch, place.row, unflatten(product_.depth, k));
      const Register left = evaluator.load(writer_.address_of(element.value, element.index));
      const Register right =
          is_batched_ ? load_right(evaluator, place, k) : shared_right_[vector * depth_ + k];
      sum = builder_.multiply_add(left, right, sum);
    }
    rounding_.staging(evaluator, offset)
        .finish_anchor(product_.result_index(place.batch, place.row, place.column), sum);
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Product& product_;
  int lanes_;
  bool is_batched_;
  std::int64_t columns_;
  std::int64_t depth_;
  std::int64_t item_size_;
  /// The items of one iteration, and the vectors that they fill.
  std::int64_t together_;
  std::int64_t vectors_;
  RoundingEpilogue rounding_;
  Symbol lane_;
  /// For each vector, and each position of K.
  std::vector<Register> shared_right_;
};

}  // namespace

Expr emit_tiny_product(KernelWriter& writer, const Product& product) {
  return TinyProductEmitter(writer, product).emit();
}

}  // namespace plait::schedule::cpu
