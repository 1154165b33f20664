#include "driver/weights/weight_roles.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/scalar.hpp"
#include "driver/model.hpp"
#include "driver/weights/transposes.hpp"
#include "driver/weights/weights.hpp"
#include "ir/build.hpp"

namespace plait::driver {
namespace {

/// The mildest score that masks add. BERT's is this one.
constexpr double mildest_mask_score = -1e4;

bool hides_a_key(double score, DType dtype) {
  return score <= Scalar::from_double(dtype, mildest_mask_score).to_double();
}

/// Whether it has both 0 and values that hide a key when multiplied by `sign`, and no others.
bool is_additive_mask(const Array& array, double sign) {
  std::int64_t zeros = 0;
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double score = sign * element(array, i).to_double();
    if (score != 0 && !hides_a_key(score, array.dtype())) return false;
    zeros += score == 0 ? 1 : 0;
  }
  return zeros > 0 && zeros < array.size();
}

/// Whether it is the -1e9 of `where(mask, scores, -1e9)`, or of `scores + (1 - mask) * -1e9`.
bool is_masked_score(const Array& array, const WeightUses& uses) {
  if (array.size() == 0 || !is_uniform(array)) return false;
  const double score = (uses.is_subtracted ? -1 : 1) * element(array, 0).to_double();
  return hides_a_key(score, array.dtype()) && (uses.reaches_softmax || std::isinf(score));
}

/// If `array` repeats one matrix of 0 and 1 that is constant along its diagonals: the number of
/// diagonals in each run of equal ones, from the lower left corner. Otherwise empty.
std::vector<std::int64_t> runs_of_diagonals(const Array& array) {
  std::vector<std::int64_t> shape = array.shape();
  std::erase(shape, 1);
  if (shape.size() < 2 || array.size() == 0) return {};
  const std::int64_t rows = shape.end()[-2];
  const std::int64_t columns = shape.back();
  std::vector<std::optional<double>> diagonals(rows + columns - 1);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double value = element(array, i).to_double();
    std::optional<double>& diagonal = diagonals[rows - 1 - i / columns % rows + i % columns];
    if ((value != 0 && value != 1) || diagonal.value_or(value) != value) return {};
    diagonal = value;
  }
  std::vector<std::int64_t> runs;
  for (std::size_t i = 0; i < diagonals.size(); ++i) {
    if (i == 0 || diagonals[i] != diagonals[i - 1]) runs.push_back(0);
    ++runs.back();
  }
  return runs;
}

bool is_mask(const Array& array, const WeightUses& uses) {
  if (is_uniform(array)) return false;
  if (is_additive_mask(array, 1) || (uses.is_subtracted && is_additive_mask(array, -1))) {
    return true;
  }
  const std::vector<std::int64_t> runs = runs_of_diagonals(array);
  const bool is_triangle = runs.size() == 2;
  // A layer may start out as the identity, which is the narrowest band.
  const bool is_band = runs.size() == 3 && (runs[1] > 1 || !uses.is_matrix);
  return is_triangle || is_band;
}

std::string kind_of_constant(const Weight& weight, const WeightUses& uses) {
  const Provenance::Kind stated = weight.provenance.value_or(Provenance{}).kind;
  if (!uses.scalers.empty()) return "attention's scale";
  if (is_mask(weight.value, uses)) return "a mask";
  if (is_masked_score(weight.value, uses)) return "the score that a mask fills in";
  if (stated == Provenance::Kind::constant) return "not a parameter, by the exporter's notes";
  // Nearly all scalars are constants, and an exporter may have merged a parameter with those.
  const bool is_own_parameter = stated == Provenance::Kind::parameter && weight.uses == 1;
  return weight.value.shape().empty() && !is_own_parameter ? "a scalar" : "";
}

using KeptRoles = std::map<std::string, plait_file::KeptRole>;

/// The tie that the weight at `position` has kept, if that still holds. A leader comes first.
std::optional<Tie> kept_tie(const std::vector<WeightRole>& roles, std::size_t position,
                            const plait_file::KeptRole& kept) {
  const Array& matrix = roles[position].weight.value;
  for (std::size_t i = 0; kept.leader && i < position; ++i) {
    const Array& other = roles[i].weight.value;
    if (roles[i].weight.name != kept.leader || !roles[i].is_learned()) continue;
    if (other.shape().size() == 2 &&
        (kept.is_transposed ? are_transposes(other, matrix) : have_equal_bits(other, matrix))) {
      return Tie{i, kept.is_transposed};
    }
  }
  return std::nullopt;
}

void find_ties(std::vector<WeightRole>& roles, const KeptRoles& kept) {
  std::map<std::int64_t, std::vector<std::size_t>> leaders_by_size;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const Array& matrix = roles[i].weight.value;
    if (!roles[i].is_learned() || matrix.shape().size() != 2) continue;
    if (const auto found = kept.find(roles[i].weight.name); found != kept.end()) {
      roles[i].tie = kept_tie(roles, i, found->second);
      continue;
    }
    if (is_uniform(matrix)) continue;
    std::vector<std::size_t>& leaders = leaders_by_size[matrix.size()];
    for (const std::size_t leader : leaders) {
      const Array& other = roles[leader].weight.value;
      const bool is_equal = have_equal_bits(other, matrix);
      if (!is_equal && !are_transposes(other, matrix)) continue;
      roles[i].tie = {leader, !is_equal};
      break;
    }
    if (!roles[i].tie) leaders.push_back(i);
  }
}

}  // namespace

ir::Value Tie::follow(const ir::Value& leading) const {
  return is_transposed ? permute(leading, {1, 0}) : leading;
}

Array Tie::follow(const Array& leading) const {
  return is_transposed ? transposed(leading) : leading;
}

std::vector<std::string> WeightRole::readers() const {
  if (weight.provenance) return weight.provenance->readers;
  return {uses.readers.begin(), uses.readers.end()};
}

std::vector<WeightRole> roles_of(const Model& model) {
  const std::vector<Weight> weights = weights_of(model);
  const std::vector<WeightUses> uses = find_weight_uses(model, weights);
  const KeptRoles& kept = model.state().roles.kept;
  std::vector<WeightRole> roles;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    WeightRole& role = roles.emplace_back(WeightRole{weights[i], uses[i]});
    if (!role.weight.is_trainable) continue;
    const auto found = kept.find(role.weight.name);
    role.constant =
        found != kept.end() ? found->second.constant : kind_of_constant(role.weight, role.uses);
  }
  find_ties(roles, kept);
  return roles;
}

Model keeping_roles(const Model& model, const std::vector<WeightRole>& roles) {
  Model::State state = model.state();
  for (const WeightRole& role : roles) {
    if (!role.weight.is_trainable) continue;
    plait_file::KeptRole& kept = state.roles.kept[role.weight.name] = {role.constant};
    if (!role.tie) continue;
    kept.leader = roles[role.tie->leader].weight.name;
    kept.is_transposed = role.tie->is_transposed;
  }
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

}  // namespace plait::driver
