#pragma once

// The ops on tensors. Each works by name and by position, and throws `Error` at once, with the
// caller's file and line, if its operands do not fit. docs/reference/ops.md has the rules. The
// folder ops/ has more, by topic.

#include <plait/axis.hpp>
#include <plait/dtype.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace plait {

// Creation.

PLAIT_API Tensor zeros(const Shape& shape, DType dtype = DType::f32,
                       Where where = Where::current());
/// Without a dtype, the value keeps its own: f32 for `0.5F`, f64 for `0.5`, i32 for `5`.
PLAIT_API Tensor full(const Shape& shape, const Operand& value);
PLAIT_API Tensor full(const Shape& shape, const Operand& value, DType dtype);
/// 0, 1, 2, ... along one axis: `iota(time(8))`, or `iota(8)`.
PLAIT_API Tensor iota(const Dim& dim, DType dtype = DType::i64, Where where = Where::current());

// Random numbers are a pure function of a key, which is a u64 scalar. Use each key once.

PLAIT_API Tensor random_key(std::uint64_t seed);
/// A new key for an integer, such as the number of a step; or one for each of a tensor of them.
PLAIT_API Tensor derive_key(const Tensor& key, const Operand& number);
/// In [0, 1).
PLAIT_API Tensor uniform(const Tensor& key, const Shape& shape, DType dtype = DType::f32,
                         Where where = Where::current());
/// Of mean 0 and variance 1.
PLAIT_API Tensor normal(const Tensor& key, const Shape& shape, DType dtype = DType::f32,
                        Where where = Where::current());

// Elementwise, of one operand.

PLAIT_API Tensor operator-(const Operand& x);
/// Logical for bool, and bitwise for integers, as are `&` and `|`.
PLAIT_API Tensor operator~(const Operand& x);
PLAIT_API Tensor abs(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor relu(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor sin(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor cos(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor tan(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor log(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor exp(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor tanh(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor sqrt(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor reciprocal(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor erf(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor sigmoid(const Tensor& x, Where where = Where::current());
/// The exact form, with `erf`.
PLAIT_API Tensor gelu(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor cast(const Tensor& x, DType dtype, Where where = Where::current());
/// The same value, through which no derivative passes.
PLAIT_API Tensor detach(const Tensor& x, Where where = Where::current());

// Elementwise, of several. Named operands line up by name, and the result has the first one's axes,
// then each new one. Positional operands broadcast as in NumPy.

PLAIT_API Tensor operator+(const Operand& a, const Operand& b);
PLAIT_API Tensor operator-(const Operand& a, const Operand& b);
PLAIT_API Tensor operator*(const Operand& a, const Operand& b);
PLAIT_API Tensor operator/(const Operand& a, const Operand& b);
/// The remainder has the sign of `a`, as in C++.
PLAIT_API Tensor operator%(const Operand& a, const Operand& b);
PLAIT_API Tensor operator&(const Operand& a, const Operand& b);
PLAIT_API Tensor operator|(const Operand& a, const Operand& b);
PLAIT_API Tensor pow(const Operand& base, const Operand& exponent);
PLAIT_API Tensor maximum(const Operand& a, const Operand& b);
PLAIT_API Tensor minimum(const Operand& a, const Operand& b);

// `a += b` is `a = a + b`: copies of `a` keep the old value.

inline Tensor& operator+=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) + b; }
inline Tensor& operator-=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) - b; }
inline Tensor& operator*=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) * b; }
inline Tensor& operator/=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) / b; }
inline Tensor& operator%=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) % b; }
inline Tensor& operator&=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) & b; }
inline Tensor& operator|=(Tensor& a, const Operand& b) { return a = Operand(a, b.where()) | b; }

PLAIT_API Tensor operator==(const Operand& a, const Operand& b);
PLAIT_API Tensor operator!=(const Operand& a, const Operand& b);
PLAIT_API Tensor operator<(const Operand& a, const Operand& b);
PLAIT_API Tensor operator<=(const Operand& a, const Operand& b);
PLAIT_API Tensor operator>(const Operand& a, const Operand& b);
PLAIT_API Tensor operator>=(const Operand& a, const Operand& b);
/// `a` where the bool `condition` holds, and `b` elsewhere.
PLAIT_API Tensor select(const Operand& condition, const Operand& a, const Operand& b);

// Reductions. The axes disappear; without any, all do.

PLAIT_API Tensor sum(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor sum(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor mean(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor mean(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor prod(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor prod(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor max(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor max(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor min(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor min(const Tensor& x, Where where = Where::current());

/// With a tensor instead of axes, these are `maximum` and `minimum`.
template <std::same_as<Tensor> T>
Tensor max(const Tensor& a, const T& b, Where where = Where::current()) {
  return maximum({a, where}, b);
}
template <std::same_as<Tensor> T>
Tensor min(const Tensor& a, const T& b, Where where = Where::current()) {
  return minimum({a, where}, b);
}

enum class Reducer : std::uint8_t { sum, prod, max, min };

/// A reduction that starts from `initial`, a number or a scalar.
PLAIT_API Tensor reduce(const Tensor& x, const Axes& axes, const Operand& initial, Reducer reducer);
/// The position of the first maximum, as i64.
PLAIT_API Tensor argmax(const Tensor& x, AxisRef axis, Where where = Where::current());
/// The running sum, each element's own included. The axis stays.
PLAIT_API Tensor cumsum(const Tensor& x, AxisRef axis, Where where = Where::current());

// Contractions.

/// Sums products over `axes`, which both operands have. Other shared names are batch axes. The
/// result has the batch axes, the rest of `a`, then the rest of `b`.
PLAIT_API Tensor contract(const Tensor& a, const Tensor& b, const Axes& axes,
                          Where where = Where::current());
/// The same over pairs of axes that differ in name or position, as NumPy's `tensordot`.
PLAIT_API Tensor contract(const Tensor& a, const Tensor& b, const Axes& a_axes, const Axes& b_axes,
                          Where where = Where::current());
/// NumPy's `matmul`. Named operands must share just one axis, which is summed.
PLAIT_API Tensor matmul(const Tensor& a, const Tensor& b, Where where = Where::current());

// Indexing. A negative index counts from the end, and one out of range is a run-time error.

/// The axes of `indices` take the place of `axis`. A name that they share with another axis of `x`
/// is a batch axis, and stays where it is in `x`.
PLAIT_API Tensor gather(const Tensor& x, const Operand& indices, AxisRef axis);
/// Adds `updates` where `gather` would read. They are a scalar, or have the axes that it gives.
PLAIT_API Tensor scatter_add(const Tensor& x, const Operand& indices, const Operand& updates,
                             AxisRef axis);
/// The same, but the updates replace the elements. Of repeated indices, the last wins.
PLAIT_API Tensor scatter(const Tensor& x, const Operand& indices, const Operand& updates,
                         AxisRef axis);
/// `x`, with `update` in the place of as many positions of `axis`, from `start` on. That is one
/// integer, or has some of the axes before `axis`, to give each example a start of its own.
PLAIT_API Tensor update_slice(const Tensor& x, const Tensor& update, const Operand& start,
                              AxisRef axis);

// Movement.

PLAIT_API Tensor rename(const Tensor& x, Axis from, Axis to, Where where = Where::current());
/// Renames all at once, so that two axes can swap their names.
PLAIT_API Tensor rename(const Tensor& x, const std::vector<std::pair<Axis, Axis>>& from_to,
                        Where where = Where::current());
/// A shape in which one extent may be -1, for as many positions as the others leave.
struct NewShape {
  // NOLINTBEGIN(*-explicit-constructor)
  NewShape() = default;
  NewShape(std::initializer_list<Dim> listed) : dims(listed) {}
  NewShape(std::vector<Dim> listed) : dims(std::move(listed)) {}
  NewShape(const Shape& shape) : dims(shape.begin(), shape.end()) {}
  // NOLINTEND(*-explicit-constructor)

  std::vector<Dim> dims;
};

/// `parts`, whose extents multiply to that of `axis`, take its place. The last varies fastest.
PLAIT_API Tensor split(const Tensor& x, AxisRef axis, const NewShape& parts,
                       Where where = Where::current());
/// Flattens `axes`, in the listed order, into one that stands where the foremost of them stood.
PLAIT_API Tensor merge(const Tensor& x, const Axes& axes, Axis into,
                       Where where = Where::current());
PLAIT_API Tensor merge(const Tensor& x, const Axes& axes, Where where = Where::current());
/// A `merge` of `axes` and then a `split` into `parts`.
PLAIT_API Tensor reshape(const Tensor& x, const Axes& axes, const NewShape& parts,
                         Where where = Where::current());
/// NumPy's `reshape`. A named tensor has no order to flatten in, so it must have one axis only.
PLAIT_API Tensor reshape(const Tensor& x, const NewShape& shape, Where where = Where::current());
/// Appends new axes, along which `x` repeats.
PLAIT_API Tensor broadcast(const Tensor& x, const Shape& new_axes, Where where = Where::current());
/// Repeats `x` to fill `shape`, along the axes that it lacks or has with extent 1.
PLAIT_API Tensor expand(const Tensor& x, const Shape& shape, Where where = Where::current());
/// `order` lists all the axes of `x`, as the result is to have them.
PLAIT_API Tensor permute(const Tensor& x, const Axes& order, Where where = Where::current());

/// How many positions to add at each end of an axis. A negative count crops.
struct Padding {
  AxisRef axis;
  Size before = 0;
  Size after = 0;
};

/// `pad(x, {{height, 1, 1}, {width, 0, 2}})` fills with zero.
PLAIT_API Tensor pad(const Tensor& x, const std::vector<Padding>& padding,
                     Where where = Where::current());
PLAIT_API Tensor pad(const Tensor& x, const std::vector<Padding>& padding, const Operand& fill);
/// NumPy's `start:stop:step`: negative bounds count from the end, and excess ones are clamped.
PLAIT_API Tensor slice(const Tensor& x, AxisRef axis, const Size& start, const Size& stop,
                       std::int64_t step = 1, Where where = Where::current());
PLAIT_API Tensor concat(const std::vector<Tensor>& parts, AxisRef axis,
                        Where where = Where::current());

// Convolutions and pools, over one to three spatial axes. The forms without `spatial` take
// PyTorch's layout, [batch, channels, spatial...].

/// One size for all the spatial axes, or a list of one for each.
struct Sizes {
  // NOLINTBEGIN(*-explicit-constructor)
  Sizes() = default;
  Sizes(std::initializer_list<Size> sizes) : values(sizes) {}
  template <std::convertible_to<Size> T>
  Sizes(const T& size) : values(1, size) {}
  // NOLINTEND(*-explicit-constructor)

  std::vector<Size> values;
  PLAIT_FIELDS(values)
};

struct ConvOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  /// By default, the same as `padding`.
  Sizes padding_after = {};
  Sizes dilation = 1;
  std::int64_t groups = 1;
  /// For `conv_transpose` alone: more positions at the end of each axis.
  Sizes output_padding = 0;
  PLAIT_FIELDS(stride, padding, padding_after, dilation, groups, output_padding)
};

/// Cross-correlation. `weights` have the `spatial` axes, with the kernel's extents; `channels`,
/// with a group's share of them; and one more axis, the features, which takes the place of
/// `channels` in the result. All other axes of `x` are batch axes.
PLAIT_API Tensor conv(const Tensor& x, const Tensor& weights, const Axes& spatial, AxisRef channels,
                      const ConvOptions& options = {}, Where where = Where::current());
/// `weights` are [features, channels / groups, kernel...].
PLAIT_API Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options = {},
                      Where where = Where::current());
/// The transpose of `conv`. `weights` have all the channels, and a group's share of the features.
PLAIT_API Tensor conv_transpose(const Tensor& x, const Tensor& weights, const Axes& spatial,
                                AxisRef channels, const ConvOptions& options = {},
                                Where where = Where::current());
/// `weights` are [channels, features / groups, kernel...].
PLAIT_API Tensor conv_transpose(const Tensor& x, const Tensor& weights,
                                const ConvOptions& options = {}, Where where = Where::current());

struct PoolOptions {
  Sizes kernel = 2;
  /// By default, the same as `kernel`.
  Sizes stride = {};
  Sizes padding = 0;
  /// By default, the same as `padding`.
  Sizes padding_after = {};
  Sizes dilation = 1;
  /// Whether an average counts the padding, as zeros. A maximum never does.
  bool count_padding = true;
  PLAIT_FIELDS(kernel, stride, padding, padding_after, dilation, count_padding)
};

PLAIT_API Tensor max_pool(const Tensor& x, const Axes& spatial, const PoolOptions& options,
                          Where where = Where::current());
PLAIT_API Tensor max_pool(const Tensor& x, const PoolOptions& options,
                          Where where = Where::current());
PLAIT_API Tensor average_pool(const Tensor& x, const Axes& spatial, const PoolOptions& options,
                              Where where = Where::current());
PLAIT_API Tensor average_pool(const Tensor& x, const PoolOptions& options,
                              Where where = Where::current());

// Normalizations, attention and losses.

PLAIT_API Tensor softmax(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor log_softmax(const Tensor& x, const Axes& axes, Where where = Where::current());
/// `(x - mean) / sqrt(variance + epsilon)` over `axes`.
PLAIT_API Tensor layer_norm(const Tensor& x, const Axes& axes, double epsilon = 1e-5,
                            Where where = Where::current());
/// `-log_softmax(logits, axis)` at each target: one loss for each, not reduced. `targets` are
/// integers with the other axes of `logits`, and one that is no class is a run-time error.
PLAIT_API Tensor sparse_cross_entropy(const Tensor& logits, const Tensor& targets, AxisRef axis,
                                      Where where = Where::current());

struct AttentionOptions {
  /// The last query sees all the keys, the one before it all but the last, and so on.
  bool causal = false;
  /// Bools say which keys a query sees; floats add to the scores. If the queries' axis and the
  /// keys' have one name, that name in the mask means the keys.
  std::optional<Tensor> mask = std::nullopt;
  /// Multiplies the scores. By default, `1 / sqrt(width)`.
  std::optional<double> scale = std::nullopt;
  PLAIT_FIELDS(causal, mask, scale)
};

/// Scaled dot-product attention. `query` has the axes `queries` and `width`, `key` has `keys` and
/// `width`, and `value` has `keys`; `queries` and `keys` may be one name. The other axes of `query`
/// and `key` are batch axes. Those that `value` has besides take the place of `width`.
PLAIT_API Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                           Axis queries, Axis keys, Axis width,
                           const AttentionOptions& options = {}, Where where = Where::current());
/// [..., queries, width], [..., keys, width] and [..., keys, features] give
/// [..., queries, features]. The leading axes broadcast, as does the mask to [..., queries, keys].
PLAIT_API Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                           const AttentionOptions& options = {}, Where where = Where::current());

}  // namespace plait
