#include "schedule/gpu/attention/tile_products.hpp"

#include <algorithm>

namespace plait::schedule::gpu {
namespace {

/// More would spill registers. Wider values take further groups, which compute the scores again.
constexpr std::int64_t most_item_vectors = 2;

// With these, a group of 256 items takes 29 KB of the 32 KB of local memory that every GPU has.

/// The elements of each query and key that are in local memory at a time.
constexpr int width_step = 32;
/// Those of all the values.
constexpr int staged_values = 2048;
/// The positions that one straight stretch of code takes, which the GPU's compiler loads at once.
constexpr int unrolled_steps = vector_lanes;

/// With a vector more, neighbouring rows start in different banks.
constexpr int skewed(int columns) { return columns + vector_lanes; }

}  // namespace

AttentionTiling AttentionTiling::tall(const GpuTarget& target, const Expr& features) {
  const int across = std::min(16, target.group_size / 4);
  const Expr vectors = ceil_div(max(features, 1), vector_lanes);
  const auto item_vectors = std::min(likely(ceil_div(vectors, across)), most_item_vectors);
  return {target.group_size / across, across, 4, static_cast<int>(item_vectors)};
}

TileProducts::TileProducts(KernelWriter& writer, const AttentionTiling& tiling, Range rows)
    : writer_(writer),
      builder_(writer.builder),
      tiling_(tiling),
      rows_(std::move(rows)),
      item_(item_number(writer)),
      down_(builder_.let(floor_div(item_, tiling.items_across))),
      across_(builder_.let(mod(item_, tiling.items_across))),
      shared_range_(builder_.local(DType::i64, 2)) {
  const int height = tiling.rows();
  const loop::Buffer shared = builder_.local(
      DType::f32,
      std::max((height + tiling.keys()) * skewed(width_step), height * skewed(tiling.keys())));
  left_ = {shared, 0, skewed(width_step)};
  right_ = {shared, height * skewed(width_step), skewed(width_step)};
  scores = {shared, 0, skewed(tiling.keys())};
}

Index TileProducts::place_of_product(const Expr& number) const {
  return {row_of_item(floor_div(number, vector_lanes)),
          across_ + mod(number, vector_lanes) * tiling_.items_across};
}

Range TileProducts::agree_on(const Expr& highest, const std::function<Range()>& choose) {
  builder_.when_less(item_, 1, [&] {
    const Range range = choose();
    builder_.store({shared_range_, 0}, builder_.index(range.begin));
    builder_.store({shared_range_, 1}, builder_.index(range.end));
  });
  builder_.emit(loop::Barrier{});
  const sym::Bounds bounds = {0, highest.bounds().highest};
  const Expr begin = builder_.bind(builder_.load({shared_range_, 0}), bounds);
  return {begin, builder_.bind(builder_.load({shared_range_, 1}), bounds)};
}

void TileProducts::for_each_block(const Range& keys,
                                  const std::function<void(const Range&)>& body) {
  builder_.repeat(ceil_div(keys.end - keys.begin, tiling_.keys()), [&](const Expr& block) {
    body({builder_.let(keys.begin + block * tiling_.keys()), keys.end});
  });
}

std::vector<Register> TileProducts::multiply(const Element& left, const Element& right,
                                             const Range& keys, const Expr& width) {
  std::vector<Register> products = new_sums(tiling_.item_rows * vector_lanes, 1);
  const auto add_terms = [&](const Expr& depth) {
    std::vector<Register> of_keys(vector_lanes);
    for (int j = 0; j < vector_lanes; ++j) {
      of_keys[j] = builder_.load(right_.at(place_of_product(j)[1], depth));
    }
    for (int i = 0; i < tiling_.item_rows; ++i) {
      const Register of_row = builder_.load(left_.at(row_of_item(i), depth));
      for (int j = 0; j < vector_lanes; ++j) {
        const Register sum = products[i * vector_lanes + j];
        builder_.assign(sum, builder_.multiply_add(of_row, of_keys[j], sum));
      }
    }
  };
  builder_.repeat(ceil_div(width, width_step), [&](const Expr& step) {
    stage(left_, tiling_.rows(), width_step, {rows_.begin, step * width_step}, {rows_.end, width},
          left);
    stage(right_, tiling_.keys(), width_step, {keys.begin, step * width_step}, {keys.end, width},
          right);
    builder_.emit(loop::Barrier{});
    builder_.when_less(rows_.begin + row_of_item(0), rows_.end, [&] {
      builder_.repeat(width_step / unrolled_steps, [&](const Expr& part) {
        builder_.repeat(unrolled_steps,
                        [&](const Expr& i) { add_terms(part * unrolled_steps + i); });
      });
    });
    builder_.emit(loop::Barrier{});
  });
  return products;
}

void TileProducts::store_scores(const std::vector<Register>& products) {
  for (int i = 0; i < std::ssize(products); ++i) {
    const Index place = place_of_product(i);
    builder_.store(scores.at(place[0], place[1]), products[i]);
  }
  builder_.emit(loop::Barrier{});
}

LocalMatrix TileProducts::allocate_values() {
  return {builder_.local(DType::f32, staged_values), 0, tiling_.features()};
}

std::vector<Register> TileProducts::new_results() {
  return new_sums(tiling_.item_rows * tiling_.item_vectors, vector_lanes);
}

/// A block's sums start from zero, so that those of a long row do not drift.
std::vector<Register> TileProducts::mix(const LocalMatrix& staged, const Element& values,
                                        const Range& keys, const Range& features) {
  const int vectors = tiling_.item_vectors;
  const int step_keys = std::min(staged_values / tiling_.features(), tiling_.keys());
  const Expr lane = builder_.lanes(vector_lanes);
  std::vector<Register> sums = new_results();
  const auto add_terms = [&](const Expr& first_key, const Expr& key) {
    std::vector<Register> right(vectors);
    for (int j = 0; j < vectors; ++j) {
      const Expr feature = (across_ + j * tiling_.items_across) * vector_lanes + lane;
      right[j] = builder_.load(staged.at(key, feature), vector_lanes);
    }
    for (int i = 0; i < tiling_.item_rows; ++i) {
      const Register weight = builder_.load(scores.at(row_of_item(i), first_key + key));
      for (int j = 0; j < vectors; ++j) {
        const Register sum = sums[i * vectors + j];
        builder_.assign(sum, builder_.multiply_add(weight, right[j], sum));
      }
    }
  };
  builder_.repeat(tiling_.keys() / step_keys, [&](const Expr& step) {
    stage(staged, step_keys, tiling_.features(), {keys.begin + step * step_keys, features.begin},
          {keys.end, features.end}, values);
    builder_.emit(loop::Barrier{});
    builder_.when_less(rows_.begin + row_of_item(0), rows_.end, [&] {
      builder_.repeat(step_keys / unrolled_steps, [&](const Expr& part) {
        builder_.repeat(unrolled_steps, [&](const Expr& i) {
          add_terms(step * step_keys, part * unrolled_steps + i);
        });
      });
    });
    builder_.emit(loop::Barrier{});
  });
  return sums;
}

void TileProducts::for_each_result(const std::vector<Register>& results, const Range& features,
                                   const Take& take) {
  builder_.repeat(std::ssize(results), [&](const Expr& i) {
    const Expr row = row_of_item(floor_div(i, tiling_.item_vectors));
    const Expr vector = mod(i, tiling_.item_vectors) * tiling_.items_across + across_;
    const Expr feature = features.begin + vector * vector_lanes;
    builder_.when_less(rows_.begin + row, rows_.end, [&] {
      builder_.when_less(feature, features.end, [&] { take(row, feature, results.front()); });
    });
    rotate_variables(builder_, results);
  });
}

void TileProducts::stage(const LocalMatrix& to, int rows, int columns, const Index& corner,
                         const Shape& ends, const Element& element) {
  const int lanes = mod(ends[1], vector_lanes) == 0 ? vector_lanes : 1;
  const Shape box = {rows, columns / lanes};
  builder_.repeat(ceil_div(product(box), writer_.group_size), [&](const Expr& turn) {
    const Expr number = turn * writer_.group_size + item_;
    builder_.when_less(number, product(box), [&] {
      const Index at = position_in(builder_, box, number);
      const Strip strip = new_strip(builder_, lanes);
      const Index from = {corner[0] + at[0], floor_div(corner[1], lanes) + at[1]};
      const Shape limits = {ends[0], floor_div(ends[1], lanes)};
      const Register zeros = builder_.literal(traits(DType::f32).zero, lanes);
      const Register x = where(builder_, is_inside(builder_, from, limits), zeros, [&] {
        const Expr column = known_below(builder_, from[1], limits[1]) * lanes + lane_of(strip);
        return builder_.splat(element(Evaluator(writer_).within(strip), from[0], column), lanes);
      });
      builder_.store(to.at(at[0], at[1] * lanes + lane_of(strip)), x);
    });
  });
}

std::vector<Register> TileProducts::new_sums(int count, int lanes) {
  std::vector<Register> sums(count);
  for (Register& sum : sums)
    sum = builder_.variable(builder_.literal(traits(DType::f32).zero, lanes));
  return sums;
}

void rotate_variables(loop::Builder& builder, const std::vector<Register>& variables) {
  const Register first = builder.variable(variables.front());
  for (std::size_t i = 1; i < variables.size(); ++i) builder.assign(variables[i - 1], variables[i]);
  builder.assign(variables.back(), first);
}

AttentionHead::Row row_of_head(loop::Builder& builder, const AttentionHead& head, const Expr& row) {
  const Index at = position_in(builder, {head.queries, head.group}, row);
  return {at[1], at[0]};
}

Range queries_of_tile(const AttentionHead& head, const AttentionTiling& tiling,
                      const Expr& first_row) {
  const Expr last_row = min(first_row + tiling.rows(), head.queries * head.group) - 1;
  return {floor_div(first_row, head.group), floor_div(last_row, head.group) + 1};
}

void with_feature_vector(KernelWriter& writer, const Expr& first, const Expr& features,
                         const std::function<void(const Expr&, Evaluator&)>& body) {
  loop::Builder& builder = writer.builder;
  builder.when_less(first, features, [&] {
    Strip strip = new_strip(builder, vector_lanes);
    const Expr vector =
        known_below(builder, floor_div(first, vector_lanes), ceil_div(features, vector_lanes));
    const Expr feature = vector * vector_lanes + lane_of(strip);
    if (mod(features, vector_lanes) != 0) {
      strip.mask = builder.compare(CompareOp::less, builder.index(feature, vector_lanes),
                                   builder.index(features));
    }
    Evaluator evaluator = Evaluator(writer).within(strip);
    body(feature, evaluator);
  });
}

}  // namespace plait::schedule::gpu
