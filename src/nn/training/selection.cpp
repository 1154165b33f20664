#include "nn/training/selection.hpp"

#include <algorithm>
#include <regex>
#include <set>

#include "base/error.hpp"

namespace plait::training {
namespace {

std::regex compile_pattern(const std::string& pattern, std::string_view option) {
  try {
    return std::regex(pattern);
  } catch (const std::regex_error& error) {
    fail("{} \"{}\" is not a regular expression: {}", option, pattern, error.what());
  }
}

/// The names in which `pattern` is found.
std::set<std::string> matches(const std::vector<Weight>& weights, const std::string& pattern,
                              std::string_view option) {
  const std::regex expression = compile_pattern(pattern, option);
  std::set<std::string> names;
  for (const Weight& weight : weights) {
    if (std::regex_search(weight.name, expression)) names.insert(weight.name);
  }
  if (names.empty()) {
    const auto example = std::ranges::find(weights, true, &Weight::is_trainable);
    fail("{} \"{}\" matches no weight; the model's have names such as \"{}\"", option, pattern,
         example->name);
  }
  return names;
}

}  // namespace

Selection select_weights(const std::vector<Weight>& weights, const TrainOptions& options) {
  if (std::ranges::none_of(weights, &Weight::is_trainable)) {
    fail(
        "the model has no weights to train: none of its initializers is a float of rank 1 or more");
  }
  const std::set<std::string> allowed = matches(weights, options.only, "only");
  std::set<std::string> forbidden;
  if (!options.freeze.empty()) forbidden = matches(weights, options.freeze, "freeze");

  Selection selection;
  for (const Weight& weight : weights) {
    const bool trains =
        weight.is_trainable && allowed.contains(weight.name) && !forbidden.contains(weight.name);
    (trains ? selection.trained : selection.frozen).push_back(weight);
  }
  if (selection.trained.empty()) {
    fail("only \"{}\" and freeze \"{}\" leave no weight to train", options.only, options.freeze);
  }
  return selection;
}

}  // namespace plait::training
