#include "ops/all_reduce.hpp"

#include <map>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace plait::ops {
namespace {

using namespace ir;

constexpr const char* all_reduce_kind = "all_reduce";
constexpr const char* own_domain = "plait";
/// At this size, a message's time on the wire is well above its latency.
constexpr std::int64_t bucket_bytes = 1 << 20;
/// To copy so much into a bucket takes longer than a message of its own.
constexpr std::int64_t least_lone_bytes = 256 << 10;

/// Open MPI's vector code saturates narrow integers, which must wrap.
DType summed_as(DType dtype) {
  return is_integer(dtype) && byte_size(dtype) < 4 ? DType::i32 : widened(dtype);
}

/// Replaces the values at `positions`, which have one dtype, with their sums.
void sum_together(Values& values, const AxisList& positions) {
  Values parts;
  parts.reserve(positions.size());
  for (const int i : positions) {
    const Value& x = values[i];
    parts.push_back(reshape(cast(x, summed_as(x.dtype())), {x.type().elements()}));
  }
  const Value sums = all_reduce(concat(parts, 0));
  Expr start = 0;
  for (const int i : positions) {
    const Type type = values[i].type();
    values[i] = cast(reshape(slice(sums, 0, start, type.elements()), type.shape), type.dtype);
    start = start + type.elements();
  }
}

}  // namespace

Value all_reduce(const Value& x) {
  return make(Custom{.kind = all_reduce_kind, .types = {x.type()}, .domain = own_domain}, {x});
}

bool is_all_reduce(const Node& node) {
  const auto* op = node.as<Custom>();
  return op != nullptr && op->kind == all_reduce_kind && op->domain == own_domain && !op->native &&
         op->symbols.empty() && op->types.size() == 1 && op->types == types_of(node.operands());
}

Values all_reduce_in_buckets(const Values& values) {
  struct Bucket {
    AxisList positions;
    std::int64_t bytes = 0;
  };
  Values sums = values;
  std::map<DType, Bucket> open;
  for (int i = 0; i < std::ssize(values); ++i) {
    const DType dtype = summed_as(values[i].dtype());
    if (dtype == DType::boolean)
      fail("{}all_reduce does not take bool", message_prefix(OriginScope::current()));
    // A likely size might differ between the ranks.
    const std::int64_t bytes = values[i].type().elements().constant().value_or(0) *
                               static_cast<std::int64_t>(byte_size(dtype));
    if (bytes >= least_lone_bytes) {
      sum_together(sums, {i});
      continue;
    }
    Bucket& bucket = open[dtype];
    if (!bucket.positions.empty() && bucket.bytes + bytes > bucket_bytes) {
      sum_together(sums, std::exchange(bucket, {}).positions);
    }
    bucket.positions.push_back(i);
    bucket.bytes += bytes;
  }
  for (const auto& [dtype, bucket] : open) sum_together(sums, bucket.positions);
  return sums;
}

}  // namespace plait::ops
