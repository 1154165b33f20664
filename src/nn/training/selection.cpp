#include "nn/training/selection.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/weights/weights.hpp"
#include "nn/adapt/new_head.hpp"
#include "nn/training/constant_matrices.hpp"

namespace plait::training {
namespace {

using Roles = std::vector<driver::WeightRole>;

std::regex compile_pattern(const std::string& pattern, std::string_view option) {
  try {
    return std::regex(pattern);
  } catch (const std::regex_error& error) {
    fail("{} \"{}\" is not a regular expression: {}", option, pattern, error.what());
  }
}

/// Whether `pattern` is found in the name or a reader's path of each weight. Tied ones count as
/// one.
std::vector<bool> matches(const Roles& roles, const std::string& pattern, std::string_view option) {
  const std::regex expression = compile_pattern(pattern, option);
  const auto has_match = [&](const std::string& text) { return regex_search(text, expression); };
  std::vector<bool> found(roles.size());
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (!has_match(roles[i].weight.name) && std::ranges::none_of(roles[i].readers(), has_match)) {
      continue;
    }
    found[i] = true;
    if (roles[i].tie) found[roles[i].tie->leader] = true;
  }
  if (std::ranges::count(found, true) == 0) {
    const auto example = std::ranges::max_element(roles, {}, &driver::WeightRole::is_learned);
    const std::vector<std::string> paths = example->readers();
    fail("{} \"{}\" matches no weight; the model's have names such as \"{}\"{}", option, pattern,
         example->weight.name,
         paths.empty() ? "" : fmt::format(", and nodes such as \"{}\"", paths.front()));
  }
  return found;
}

/// Whether a match reaches into the last part of `name`. "mask" thus means "blocks.0.mask" itself,
/// whereas "blocks.0" means the block's weights.
bool singles_out(const std::regex& expression, const std::string& name) {
  const auto last_part = static_cast<std::ptrdiff_t>(name.find_last_of("./") + 1);
  return std::any_of(
      std::sregex_iterator(name.begin(), name.end(), expression), std::sregex_iterator(),
      [&](const std::smatch& match) { return match.position() + match.length() > last_part; });
}

/// Makes learned weights of the constants that `only` asks for: those that it singles out, or all
/// that it matches if it matches nothing else.
void overrule_constants(Roles& roles, const std::vector<bool>& allowed, const std::string& only) {
  bool matches_learned = false;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    matches_learned |= allowed[i] && roles[i].is_learned();
  }
  const std::regex expression(only);
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (!allowed[i] || roles[i].constant.empty()) continue;
    if (!matches_learned || singles_out(expression, roles[i].weight.name)) roles[i].constant = "";
  }
}

void require_something_to_train(const Selection& selection, const TrainOptions& options) {
  if (!selection.trained.empty()) return;
  if (!options.only.empty() || !options.freeze.empty()) {
    fail("only \"{}\" and freeze \"{}\" leave no weight to train", options.only, options.freeze);
  }
  const UntrainedWeight& example = selection.constants.at(0);
  fail(
      "the model has no weights to train, only constants such as \"{}\" ({}); to train one, name "
      "it with only",
      example.name, example.reason);
}

/// `head` has the names of the weights that train whatever the patterns say.
Selection select_in_full(Roles roles, const TrainOptions& options,
                         const std::vector<std::string>& resumed,
                         const std::vector<std::string>& head) {
  if (std::ranges::none_of(roles, [](const auto& role) { return role.weight.is_trainable; })) {
    fail("the model has no weights to train: its float initializers, if any, are all settings");
  }
  // Matrices may have become equal by being trained.
  for (driver::WeightRole& role : roles) {
    if (role.tie && std::ranges::count(resumed, role.weight.name) > 0) role.tie.reset();
  }
  const std::vector<bool> allowed = matches(roles, options.only, "only");
  std::vector<bool> forbidden(roles.size());
  if (!options.freeze.empty()) forbidden = matches(roles, options.freeze, "freeze");
  if (!options.only.empty()) overrule_constants(roles, allowed, options.only);

  Selection selection;
  std::map<std::size_t, std::size_t> trained_positions;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    const auto& [weight, uses, constant, tie] = roles[i];
    if (uses.is_statistic && !forbidden[i]) {
      if (uses.is_nested_statistic) {
        fail(
            "the running statistic \"{}\" cannot be updated, as its batch norm is in a branch or "
            "a loop; export the model in evaluation mode, or freeze it",
            weight.name);
      }
      selection.statistics.push_back(weight);
    } else if (tie && trained_positions.contains(tie->leader)) {
      selection.tied.push_back({weight, {trained_positions.at(tie->leader), tie->is_transposed}});
    } else if ((roles[i].is_learned() && allowed[i] && !forbidden[i]) ||
               std::ranges::count(head, weight.name) > 0) {
      trained_positions.emplace(i, selection.trained.size());
      selection.trained.push_back(weight);
    } else {
      selection.frozen.push_back(weight);
      if (constant.empty() || !allowed[i] || forbidden[i]) continue;
      selection.constants.push_back(
          {weight.name, weight.value.dtype(), weight.value.shape(), constant});
    }
  }
  require_something_to_train(selection, options);
  return selection;
}

/// Those that `only` and `freeze` leave. A layer also goes by its nodes and its module.
std::vector<adapt::LinearLayer> layers_left(const Model& model, Roles roles,
                                            const TrainOptions& options) {
  std::vector<adapt::LinearLayer> layers = adapt::linear_layers(model, roles);
  const auto paths_of = [](const adapt::LinearLayer& layer) {
    return ir::joined(layer.labels, {layer.module});
  };
  for (driver::WeightRole& role : roles) role.tie.reset();
  for (const adapt::LinearLayer& layer : layers) {
    driver::WeightRole& role = roles[layer.weight];
    role.weight.provenance = Provenance{ir::joined(role.readers(), paths_of(layer))};
  }
  const std::vector<bool> allowed = matches(roles, options.only, "only");
  std::vector<bool> forbidden(roles.size());
  if (!options.freeze.empty()) forbidden = matches(roles, options.freeze, "freeze");
  const std::regex only(options.only);
  const auto is_named = [&](const std::string& path) {
    return !options.only.empty() && regex_search(path, only);
  };
  std::erase_if(layers, [&](const adapt::LinearLayer& layer) {
    return !allowed[layer.weight] || forbidden[layer.weight] ||
           (layer.is_tied_head && std::ranges::none_of(paths_of(layer), is_named));
  });
  return layers;
}

/// Tells the user of the `matrices` that stay as they are, which no list of weights shows.
std::string note_on_constants(const std::vector<Weight>& matrices, std::string_view consequence) {
  const auto quoted = [](const Weight& matrix) { return fmt::format("\"{}\"", matrix.name); };
  return fmt::format("these matrices are constants and not weights of the file, so they {}: {}",
                     consequence, join(matrices, ", ", quoted));
}

/// `layers_left`, with those whose matrices are `Constant` nodes. Only if one of those is chosen do
/// the model and its `roles` change, since that changes the fingerprint in a checkpoint.
std::vector<adapt::LinearLayer> layers_with_constants(Prepared& prepared, Roles& roles,
                                                      const Promoted& promoted,
                                                      const TrainOptions& options,
                                                      const std::vector<std::string>& resumed) {
  if (promoted.weights.empty()) return layers_left(prepared.model, roles, options);
  Roles all_roles = driver::roles_of(promoted.model);
  std::vector<adapt::LinearLayer> layers = layers_left(promoted.model, all_roles, options);
  const auto is_promoted = [&](const adapt::LinearLayer& layer) {
    return promoted.weights.contains(layer.matrix.weight);
  };
  // A run goes on with the adapters that it has.
  const auto gets_adapter = [&](const adapt::LinearLayer& layer) {
    const auto is_own = [&](const auto& name) { return name.starts_with(layer.module + ".lora_"); };
    return is_promoted(layer) && (resumed.empty() || std::ranges::any_of(resumed, is_own));
  };
  if (std::ranges::any_of(layers, gets_adapter)) {
    prepared.model = promoted.model;
    roles = std::move(all_roles);
    return layers;
  }
  if (std::erase_if(layers, is_promoted) > 0) {
    prepared.notes.emplace_back(
        "the matrices in Constant nodes get no adapter, as the checkpoint has none for them");
  }
  for (adapt::LinearLayer& layer : layers) {
    const auto name_of_role = [](const driver::WeightRole& role) { return role.weight.name; };
    layer.weight = std::ranges::find(roles, layer.matrix.weight, name_of_role) - roles.begin();
  }
  return layers;
}

void select_adapters(Prepared& prepared, Roles roles, const TrainOptions& options,
                     const std::vector<std::string>& resumed,
                     const std::vector<std::string>& head) {
  Selection& selection = prepared.weights;
  const auto is_of_head = [&](const std::string& name) {
    return std::ranges::count(head, name) > 0;
  };
  const Promoted promoted = promote_to_weights(
      prepared.model, constant_matrices(prepared.model, adapt::weights_in(roles)));
  std::vector<adapt::LinearLayer> layers;
  if (!roles.empty() || !promoted.weights.empty()) {
    layers = layers_with_constants(prepared, roles, promoted, options, resumed);
  }
  std::erase_if(layers, [&](const auto& layer) { return is_of_head(layer.matrix.weight); });
  adapt::keep_adaptable(layers, prepared.model, prepared.notes);
  if (!promoted.left.empty()) {
    prepared.notes.push_back(note_on_constants(promoted.left, "get no adapter"));
  }
  if (layers.empty()) {
    const bool has_patterns = !options.only.empty() || !options.freeze.empty();
    const std::string fault = fmt::format(
        "{} for an adapter; embeddings and convolutions get none, nor does a head that is tied to "
        "an embedding, unless only names it",
        has_patterns ? fmt::format("only \"{}\" and freeze \"{}\" leave no linear layer",
                                   options.only, options.freeze)
                     : "the model has no linear layer");
    if (head.empty()) fail("{}", fmt::join(ir::joined(std::vector{fault}, prepared.notes), "; "));
    prepared.notes.push_back("only the head trains: " + fault);
  }
  const std::vector<Weight> weights = adapt::weights_in(roles);
  selection.is_lora = true;
  selection.adapters = adapt::fresh_adapters(layers, weights, options);
  selection.trained = adapt::factors_of(selection.adapters);
  for (const Weight& weight : weights) {
    (is_of_head(weight.name) ? selection.trained : selection.frozen).push_back(weight);
  }
}

}  // namespace

Prepared select_weights(const Model& model, const TrainOptions& options,
                        const std::vector<std::string>& resumed) {
  Prepared prepared = {model};
  std::vector<std::string> head;
  if (options.classes) {
    adapt::NewHead fresh = adapt::with_new_head(model, *options.classes, options.seed);
    prepared = {std::move(fresh.model), {}, {std::move(fresh.note)}};
    head = std::move(fresh.weights);
  }
  Roles roles = driver::roles_of(prepared.model);
  if (options.lora) {
    select_adapters(prepared, std::move(roles), options, resumed, head);
    return prepared;
  }
  const auto constants = constant_matrices(prepared.model, adapt::weights_in(roles));
  if (!constants.empty()) prepared.notes.push_back(note_on_constants(constants, "do not train"));
  prepared.weights = select_in_full(std::move(roles), options, resumed, head);
  return prepared;
}

Selection select_listed(const Model& model, const TrainOptions& options,
                        const std::vector<std::string>& names) {
  if (options.classes || options.lora || options.lora_alpha) {
    fail("the checkpoint does not fit this run: it has no new head and no adapters");
  }
  const std::regex only = compile_pattern(options.only, "only");
  const std::regex freeze = compile_pattern(options.freeze, "freeze");
  std::set<std::string> listed(names.begin(), names.end());
  Selection selection;
  for (const Weight& weight : driver::weights_of(model)) {
    const bool trains = weight.is_trainable && listed.erase(weight.name) > 0;
    (trains ? selection.trained : selection.frozen).push_back(weight);
    const bool is_frozen = !options.freeze.empty() && regex_search(weight.name, freeze);
    if (trains && (is_frozen || !regex_search(weight.name, only))) {
      fail("the checkpoint does not fit this run: it trains \"{}\", which only or freeze rule out",
           weight.name);
    }
  }
  if (!listed.empty() || selection.trained.empty()) {
    fail("the checkpoint does not fit this run: it is for another model, or other weights of it");
  }
  return selection;
}

}  // namespace plait::training
