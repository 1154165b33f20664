#include "driver/kv_cache/remarks.hpp"

#include <algorithm>

#include "driver/kv_cache/old_spelling.hpp"
#include "ir/remarks.hpp"
#include "schedule/plan/updates.hpp"

namespace plait::driver {
namespace {

/// A shorter state, such as a convolution's last few inputs, is as cheap to copy as to update.
constexpr std::int64_t least_cache_length = 16;

/// Whether `present` could be the next argument for the source's parameter, and is worth a remark.
bool is_cache(const schedule::CacheSource& source, const ir::Value& present) {
  const auto may_be_equal = [](const ir::Expr& before, const ir::Expr& after) {
    return !before.constant() || !prove_different(before, after);
  };
  const ir::Expr& length = source.change.shape()[source.axis];
  return std::ranges::equal(source.parameter.shape(), present.shape(), may_be_equal) &&
         length.constant().value_or(least_cache_length) >= least_cache_length;
}

bool is_named_as_a_cache(const ir::Value& parameter) {
  const std::string& name = parameter.node->origin().label;
  return name.find("past") != std::string::npos || name.find("cache") != std::string::npos;
}

/// Where a result joins several inputs, only their names tell the cache from the new entries.
std::optional<ir::Value> likely_past_of(const ir::Value& present) {
  std::optional<ir::Value> first;
  for (const schedule::CacheSource& source : schedule::find_cache_sources(present)) {
    if (!is_cache(source, present)) continue;
    if (is_named_as_a_cache(source.parameter)) return source.parameter;
    if (!first && !source.is_chosen_from) first = source.parameter;
  }
  return first;
}

std::string_view reason_for(const ir::Value& present, const schedule::CacheSource& source) {
  const ir::Value outermost = schedule::without_reshapes(present);
  const ir::Value kept = schedule::without_reshapes(source.change.operand(0));
  const auto* slice = kept.as<ir::Slice>();
  if (outermost.as<ir::If>() != nullptr) return "it is updated within a branch";
  if (outermost.as<ir::Slice>() != nullptr ||
      (slice != nullptr && kept.rank() == present.rank() &&
       slice->shape[source.axis] != source.parameter.shape()[source.axis])) {
    return "the output has only a slice of it, as for a window that slides; a circular "
           "TensorScatter is in place";
  }
  if (outermost.as<ir::Cast>() != nullptr) return "it is converted to another dtype and back";
  if (source.change.as<ir::Select>() != nullptr) {
    return "a Where writes all of it; a TensorScatter is in place";
  }
  if (schedule::is_update(source.change) || source.is_chosen_from) {
    return "it is rearranged before or after its update";
  }
  if (kept == source.parameter && outermost != source.change) {
    return "it changes again after it has been appended to";
  }
  return "the output does not start with the old cache";
}

void remark_if_copied(const ir::Value& past, const ir::Value& present) {
  const ir::Value outermost = schedule::without_reshapes(present);
  for (const schedule::CacheSource& source : schedule::find_cache_sources(present)) {
    if (source.parameter != past || !is_cache(source, present)) continue;
    // The plan judges that one.
    if (schedule::is_update(outermost) && schedule::is_update(source.change) &&
        schedule::table_of(source.change) == past) {
      return;
    }
    return remark(ir::SlowPath::cache_copied, *source.change.node, reason_for(present, source));
  }
}

/// Only the concat that gives `present`, and those just like it, become views of the buffer.
void remark_on_other_concats(const ir::Function& f, const ir::Value& past,
                             const ir::Value& present) {
  const auto* op = present.as<ir::Concat>();
  if (op == nullptr || present.operand(0) != past) return;
  for (const ir::NodePtr& node : f.nodes()) {
    if (same_op(node->op(), *op) && node->operands().front() == past &&
        node->operands() != present.node->operands()) {
      remark(ir::SlowPath::cache_copied, *node, "a second Concat appends other entries to it");
    }
  }
}

}  // namespace

void remark_on_copies(const ir::Function& f, const std::vector<Feedback>& feedbacks) {
  if (!ir::wants_remarks()) return;
  for (const Feedback& feedback : feedbacks) {
    const ir::Value& past = f.parameters()[feedback.parameter];
    const ir::Value& present = f.results()[feedback.result];
    if (grows_in_place(f, feedback)) {
      remark_on_other_concats(f, past, present);
    } else {
      remark_if_copied(past, present);
    }
  }
}

SpareRoom with_all_caches_kept(const ir::Function& given) {
  const ir::Function f = raise_cache_updates(given);
  const std::vector<ir::Value>& parameters = f.parameters();
  std::vector<Feedback> feedbacks;
  for (int result = 0; result < std::ssize(f.results()); ++result) {
    const std::optional<ir::Value> past = likely_past_of(f.results()[result]);
    if (!past) continue;
    const auto parameter =
        static_cast<int>(std::ranges::find(parameters, *past) - parameters.begin());
    if (std::ranges::count(feedbacks, parameter, &Feedback::parameter) == 0) {
      feedbacks.push_back({parameter, result});
    }
  }
  remark_on_copies(f, feedbacks);
  return with_spare_room(f, kept_in_place(f, feedbacks));
}

}  // namespace plait::driver
