#include "transform/narrow/narrow_weights.hpp"

#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::transform {
namespace {

/// Smaller weights would add their error, and save next to nothing.
constexpr std::int64_t least_narrowed_elements = 1024;

double relative_error(double squared_error, double squared_norm) {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_norm);
}

class WeightNarrower {
 public:
  WeightNarrower(const plait_file::Contents& contents, DType dtype)
      : contents_(contents), index_(contents.weights), dtype_(dtype) {}

  NarrowedContents narrow(const Run& run) {
    choose();
    NarrowedContents result = {contents_};
    double squared_error = 0;
    double squared_norm = 0;
    const std::vector<NarrowArray> arrays = narrow_arrays(chosen_, dtype_, run);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const NarrowArray& array = arrays[i];
      const std::size_t bytes = chosen_[i].value.bytes();
      if (!array.obstacle.empty()) {
        result.weights.push_back({names_[i], bytes, bytes, 0, array.obstacle});
        continue;
      }
      result.weights.push_back({names_[i], bytes, narrow_bytes(chosen_[i], dtype_),
                                relative_error(array.squared_error, array.squared_norm)});
      squared_error += array.squared_error;
      squared_norm += array.squared_norm;
      replacements_.emplace(identity_of(chosen_[i].value), array);
    }
    result.error = relative_error(squared_error, squared_norm);
    result.contents.function = replaced(contents_.function);
    if (contents_.unfolded) result.contents.unfolded = replaced(*contents_.unfolded);
    result.contents.weights = replaced(contents_.weights);
    return result;
  }

 private:
  /// Several constants may be one listed weight. One that is not listed stands for itself.
  [[nodiscard]] Weight weight_of(const ir::Node& constant) const {
    const Array& value = constant.as<ir::Constant>()->value;
    const std::optional<std::size_t> position = index_.find(constant.origin().label, value);
    if (position) return contents_.weights[*position];
    return {.name = constant.origin().label, .value = value, .is_trainable = true};
  }

  /// The first reader of a weight decides its channels.
  void choose() {
    std::set<ArrayIdentity> taken;
    for (const auto& [constant, channels] : find_weight_channels(contents_.function)) {
      const Weight weight = weight_of(*constant);
      const WideArray wide = {weight.value, channels};
      const bool is_worth_it =
          weight.is_trainable && weight.value.size() >= least_narrowed_elements &&
          channels.length() > 1 && narrow_bytes(wide, dtype_) < weight.value.bytes();
      if (!is_worth_it || !taken.insert(identity_of(weight.value)).second) continue;
      chosen_.push_back(wide);
      names_.push_back(weight.name);
    }
  }

  [[nodiscard]] const NarrowArray* replacement_for(const Weight& weight) const {
    const auto found = replacements_.find(identity_of(weight.value));
    return found == replacements_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] ir::Function replaced(const ir::Function& f) const {
    return rewrite::rebuild_deeply(
        f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& /*effects*/) {
          const bool is_constant = node->as<ir::Constant>() != nullptr;
          const NarrowArray* array = is_constant ? replacement_for(weight_of(*node)) : nullptr;
          if (array == nullptr) return results_of(node);
          std::optional<ir::Value> scales;
          if (array->scales) {
            const ir::OriginScope scope({scales_name(node->origin().label)});
            scales = ir::constant(*array->scales);
          }
          return std::vector{widen(ir::constant(array->elements), scales, node->types().front())};
        });
  }

  /// Integers and their scales do not train.
  [[nodiscard]] std::vector<Weight> replaced(std::vector<Weight> weights) const {
    UniqueNames names;
    for (const Weight& weight : weights) names.take(weight.name);
    std::vector<Weight> scales;
    for (Weight& weight : weights) {
      const NarrowArray* array = replacement_for(weight);
      if (array == nullptr) continue;
      weight.value = array->elements;
      if (!array->scales) continue;
      weight.is_trainable = false;
      scales.push_back({names.take(scales_name(weight.name)), *array->scales, weight.uses});
    }
    return ir::joined(std::move(weights), scales);
  }

  static std::string scales_name(const std::string& weight) { return weight + ".scale"; }

  const plait_file::Contents& contents_;
  WeightIndex index_;
  DType dtype_;
  std::vector<WideArray> chosen_;
  std::vector<std::string> names_;
  std::map<ArrayIdentity, NarrowArray> replacements_;
};

}  // namespace

NarrowedContents narrow_weights(const plait_file::Contents& contents, DType dtype, const Run& run) {
  if (dtype != DType::f16 && dtype != DType::bf16 && dtype != DType::i8) {
    fail("narrow_weights: the dtype must be f16, bf16 or i8, not {}", to_string(dtype));
  }
  return WeightNarrower(contents, dtype).narrow(run);
}

}  // namespace plait::transform
