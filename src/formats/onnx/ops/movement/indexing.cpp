// Gathers and scatters. An index out of range is a run-time error.

#include "ops/movement/indexing.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/attention/kv_cache.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

const Value& indices_of(Call& call) {
  const Value& indices = call.input(1);
  if (!is_integer(indices.dtype())) {
    fail("the indices must be integers, not {}", to_string(indices.type()));
  }
  return indices;
}

/// The highest of `indices`, if they count positions as a Range does. Meaningless if there are
/// none.
std::optional<Expr> highest_position(Call& call, Value indices) {
  while (indices.as<ir::Reshape>() != nullptr || indices.as<ir::Expand>() != nullptr) {
    indices = Value(indices.operand(0));
  }
  if (const auto* range = indices.as<ir::Iota>()) return range->extent - 1;
  const auto* binary = indices.as<ir::Binary>();
  if (binary == nullptr || binary->kind != BinaryOp::add) return std::nullopt;
  Value start = indices.operand(1);
  while (start.as<ir::Expand>() != nullptr) start = Value(start.operand(0));
  const std::optional<Expr> offset = call.known_extent(start);
  const std::optional<Expr> highest =
      offset ? highest_position(call, indices.operand(0)) : std::nullopt;
  return highest ? std::optional(*highest + *offset) : std::nullopt;
}

Value gather(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const std::optional<Scalar> index = indices.rank() == 0 ? uniform_value(indices) : std::nullopt;
  // A check on extents can name the input's length that is too great for a table of positions.
  const std::optional<Expr> highest = highest_position(call, indices);
  if (highest && !highest->constant()) {
    call.require(Relation::less_equal, min(indices.type().elements(), 1) * (*highest + 1),
                 x.shape()[axis], "the positions and the table's extent");
  }
  if (!index) return take(x, indices, axis);
  // One constant index is a view, which a consumer reads through.
  const Expr start = index->to_integer() + (index->to_integer() < 0 ? x.shape()[axis] : 0);
  return at(x, axis, start);
}

Value gather_elements(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  return ops::take_along_axis(x, indices, axis);
}

/// How many axes of `x` an index addresses, after `batch_dims` that the two share.
int index_depth(Call& call, const Value& x, const Value& indices, std::int64_t batch_dims) {
  require_rank(indices, 1);
  const std::int64_t depth = call.decide(call.extent_value(indices.shape().back()),
                                         "the number of coordinates of an index must be fixed");
  if (batch_dims < 0 || batch_dims >= indices.rank() || depth > x.rank() - batch_dims) {
    fail("the indices {} do not fit {} with batch_dims {}", to_string(indices.type()),
         to_string(x.type()), batch_dims);
  }
  return static_cast<int>(depth);
}

Value gather_nd(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const std::int64_t batch_dims = call.integer("batch_dims", 0);
  const int depth = index_depth(call, x, indices, batch_dims);
  return ops::gather_nd(x, indices, depth, static_cast<int>(batch_dims));
}

Value reverse_sequence(Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const AxisList axes =
      settle_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, x.rank());
  return ops::reverse_sequences(x, indices_of(call), axes[0], axes[1]);
}

ops::Update update_of(Call& call) {
  using enum ops::Update;
  return call.option<ops::Update>("reduction", {{"none", replace},
                                                {"add", add},
                                                {"mul", multiply},
                                                {"max", max},
                                                {"min", min},
                                                {"mean", mean}});
}

Value scatter_elements(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  return ops::put_along_axis(x, indices, call.input(2), axis, update_of(call));
}

Value scatter_nd(Call& call) {
  const Value& x = call.input(0);
  const Value& indices = indices_of(call);
  const int depth = index_depth(call, x, indices, 0);
  return ops::scatter_nd(call, x, indices, depth, call.input(2), update_of(call));
}

}  // namespace

OpRows indexing_ops() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"GatherND", gather_nd, microsoft_domain},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace plait::onnx
