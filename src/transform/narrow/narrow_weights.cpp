#include "transform/narrow/narrow_weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "formats/unique_names.hpp"
#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/narrow/int4_blocks.hpp"

namespace plait::transform {
namespace {

/// Smaller weights would add their error, and save next to nothing.
constexpr std::int64_t least_narrowed_elements = 1024;

double relative_error(double squared_error, double squared_norm) {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_norm);
}

/// Exporters write a tied head as a transposed copy of the embedding. As i4, whose channels are
/// rows either way, the two are the same bytes.
bool can_share_codes(const WideArray& a, const WideArray& b) {
  const std::vector<std::int64_t>& shape = a.value.shape();
  if (a.type != WeightType::i4 || shape.size() != 2 || a.value.dtype() != b.value.dtype() ||
      b.value.shape() != std::vector{shape[1], shape[0]} || a.channels.along == b.channels.along) {
    return false;
  }
  const std::size_t size = byte_size(a.value.dtype());
  const auto at = [&](const WideArray& x, std::int64_t position) {
    return static_cast<const std::byte*>(x.value.data()) + position * size;
  };
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    for (std::int64_t j = 0; j < shape[1]; ++j) {
      if (std::memcmp(at(a, i * shape[1] + j), at(b, j * shape[0] + i), size) != 0) return false;
    }
  }
  return true;
}

/// `x` without the casts that lie between it and a `Dequantize`, if there are only those and views.
std::optional<ir::Value> as_f32_weights(const ir::Value& x) {
  if (x.as<ir::Dequantize>() != nullptr) return x;
  const bool is_cast = x.as<ir::Cast>() != nullptr && is_float(x.dtype());
  if (!is_cast && !is_view(x.node->op())) return std::nullopt;
  const std::optional<ir::Value> source = as_f32_weights(x.operand(0));
  return source && !is_cast ? ir::Value{with_operands(x.node, {*source})} : source;
}

/// A product in f16 or bf16 sums in f32 anyway. If it took its weights rounded to its own dtype,
/// they could not stay integers in memory.
std::vector<ir::Value> with_f32_weights(const ir::NodePtr& product) {
  const DType dtype = product->types().front().dtype;
  std::vector<ir::Value> operands = product->operands();
  const auto is_quantized = [](const ir::Value& x) { return as_f32_weights(x).has_value(); };
  if (widened(dtype) != DType::f32 || std::ranges::none_of(operands, is_quantized)) {
    return results_of(product);
  }
  for (ir::Value& x : operands) x = as_f32_weights(x).value_or(cast(x, DType::f32));
  return {cast(ir::make(product->op(), operands), dtype)};
}

ir::Function with_int8_activations(const ir::Function& f) {
  return rewrite::rebuild_deeply(
      f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& /*effects*/) {
        if (node->as<ir::Dequantize>() == nullptr) return results_of(node);
        ir::Dequantize op = *node->as<ir::Dequantize>();
        op.activation_bits = 8;
        return std::vector{ir::make(op, node->operands())};
      });
}

class WeightNarrower {
 public:
  WeightNarrower(const plait_file::Contents& contents, const Narrowing& narrowing)
      : contents_(contents), index_(contents.weights), narrowing_(narrowing) {}

  NarrowedContents narrow(const Run& run) {
    choose();
    NarrowedContents result = {contents_};
    double squared_error = 0;
    double squared_norm = 0;
    arrays_ = narrow_arrays(chosen_, run);
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      const NarrowArray& array = arrays_[i];
      const std::size_t bytes = chosen_[i].value.bytes();
      NarrowedWeight& weight = result.weights.emplace_back(
          NarrowedWeight{names_[i], bytes, bytes, 0, array.obstacle, chosen_[i].type});
      if (!array.obstacle.empty()) continue;
      weight.bytes_after = narrow_bytes(chosen_[i]);
      weight.error = relative_error(array.squared_error, array.squared_norm);
      squared_error += array.squared_error;
      squared_norm += array.squared_norm;
      replacements_.emplace(identity_of(chosen_[i].value), Replacement{i});
    }
    for (const auto& [copy, position] : transposed_copies_) {
      NarrowedWeight weight = result.weights[position];
      weight.name = copy.name;
      if (weight.obstacle.empty()) {
        weight.bytes_after = 0;
        replacements_.emplace(identity_of(copy.value), Replacement{position, true});
      }
      result.weights.push_back(weight);
    }
    result.error = relative_error(squared_error, squared_norm);
    result.contents.function = replaced(contents_.function);
    if (contents_.unfolded) result.contents.unfolded = replaced(*contents_.unfolded);
    result.contents.weights = replaced(contents_.weights);
    return result;
  }

 private:
  struct Replacement {
    /// Among the chosen weights.
    std::size_t position;
    bool is_transposed_copy = false;
  };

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
      // A depthwise filter has so few weights that each matters, and they are next to no bytes.
      const bool is_short = narrowing_.weights == WeightType::i4 && channels.length() < int4_block;
      const WideArray wide = {weight.value, channels,
                              is_short ? WeightType::i8 : narrowing_.weights};
      const bool is_worth_it = weight.is_trainable &&
                               weight.value.size() >= least_narrowed_elements &&
                               channels.length() > 1 && narrow_bytes(wide) < weight.value.bytes();
      if (!is_worth_it || !taken.insert(identity_of(weight.value)).second) continue;
      const auto original = std::ranges::find_if(
          chosen_, [&](const WideArray& other) { return can_share_codes(wide, other); });
      if (original != chosen_.end()) {
        transposed_copies_.emplace_back(weight, original - chosen_.begin());
        continue;
      }
      chosen_.push_back(wide);
      names_.push_back(weight.name);
    }
  }

  [[nodiscard]] const Replacement* replacement_for(const Weight& weight) const {
    const auto found = replacements_.find(identity_of(weight.value));
    return found == replacements_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] ir::Value widened_constant(std::size_t position, const std::string& label) const {
    const auto labelled = [](const Array& value, const std::string& name) {
      const ir::OriginScope scope({name});
      return ir::constant(value);
    };
    const NarrowArray& array = arrays_[position];
    std::optional<ir::Value> scales;
    if (array.scales) scales = labelled(*array.scales, scales_name(label));
    return widen(labelled(array.elements, label), scales, chosen_[position]);
  }

  [[nodiscard]] ir::Function replaced(const ir::Function& f) const {
    const ir::Function narrow = rewrite::rebuild_deeply(
        f, [&](const ir::NodePtr& node, const ir::NodePtr& /*original*/, ir::Effects& /*effects*/) {
          if (is_product(*node)) return with_f32_weights(node);
          const bool is_constant = node->as<ir::Constant>() != nullptr;
          const Replacement* found = is_constant ? replacement_for(weight_of(*node)) : nullptr;
          if (found == nullptr) return results_of(node);
          const std::size_t position = found->position;
          return std::vector{found->is_transposed_copy
                                 ? permute(widened_constant(position, names_[position]), {1, 0})
                                 : widened_constant(position, node->origin().label)};
        });
    return narrowing_.int8_activations ? with_int8_activations(narrow) : narrow;
  }

  /// Integers and their scales do not train.
  [[nodiscard]] std::vector<Weight> replaced(const std::vector<Weight>& wide) const {
    UniqueNames names;
    for (const Weight& weight : wide) names.take(weight.name);
    std::vector<Weight> weights;
    std::vector<Weight> scales;
    for (const Weight& given : wide) {
      const Replacement* found = replacement_for(given);
      if (found != nullptr && found->is_transposed_copy) continue;
      Weight& weight = weights.emplace_back(given);
      if (found == nullptr) continue;
      const NarrowArray& array = arrays_[found->position];
      weight.value = array.elements;
      if (!array.scales) continue;
      weight.is_trainable = false;
      scales.push_back({names.take(scales_name(weight.name)), *array.scales, weight.uses});
    }
    return ir::joined(std::move(weights), scales);
  }

  static std::string scales_name(const std::string& weight) { return weight + ".scale"; }

  const plait_file::Contents& contents_;
  WeightIndex index_;
  Narrowing narrowing_;
  std::vector<WideArray> chosen_;
  std::vector<std::string> names_;
  std::vector<NarrowArray> arrays_;
  /// Each with the position of the chosen weight that it repeats.
  std::vector<std::pair<Weight, std::size_t>> transposed_copies_;
  std::map<ArrayIdentity, Replacement> replacements_;
};

}  // namespace

NarrowedContents narrow_weights(const plait_file::Contents& contents, const Narrowing& narrowing,
                                const Run& run) {
  if (narrowing.int8_activations && !is_integer(narrowing.weights)) {
    fail("int8 activations need weights of i8 or i4, not of {}", to_string(narrowing.weights));
  }
  return WeightNarrower(contents, narrowing).narrow(run);
}

}  // namespace plait::transform
