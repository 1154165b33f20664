#include "train/weight_list.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <regex>

#include "text.hpp"

namespace plait::cli {
namespace {

/// As many as fit on a screen.
constexpr std::int64_t longest_list_of_adapters = 24;

std::string remark_on(const TrainedWeight& weight) {
  if (!weight.tied_to.empty()) return fmt::format("  (tied to {})", printable(weight.tied_to));
  if (weight.is_statistic) return "  (a running statistic)";
  if (!weight.has_gradient) return "  (gets no gradient, so it will not change)";
  if (weight.uses < 2) return "";
  return fmt::format("  (shared: used {})",
                     weight.uses == 2 ? "twice" : fmt::format("{} times", weight.uses));
}

/// Weights that differ only in the numbers in their names. Their common name has stars for those.
struct AlikeWeights : TrainedWeight {
  int count = 1;
};

std::vector<AlikeWeights> fold_layers(const std::vector<TrainedWeight>& weights) {
  const std::regex number("[0-9]+");
  const auto starred = [&](const TrainedWeight& x) { return regex_replace(x.name, number, "*"); };
  std::vector<AlikeWeights> folded;
  for (const TrainedWeight& weight : weights) {
    const std::string pattern = starred(weight);
    const auto like = std::ranges::find_if(folded, [&](const TrainedWeight& other) {
      return other.dtype == weight.dtype && other.shape == weight.shape &&
             remark_on(other) == remark_on(weight) && starred(other) == pattern;
    });
    if (like == folded.end()) {
      folded.push_back({weight});
    } else {
      like->name = pattern;
      ++like->count;
    }
  }
  return folded;
}

/// A line for each of `weights`, which ends with what `remark` gives.
template <class Weights, class Remark>
void print_list(const Weights& weights, Remark remark) {
  std::size_t width = 0;
  for (const auto& weight : weights) width = std::max(width, weight.name.size());
  for (const auto& weight : weights) {
    print_out("  {:{}}  {}{}\n", printable(weight.name), width,
              type_text(Array::view(weight.dtype, weight.shape, nullptr)), remark(weight));
  }
}

/// The adapters of a deep model are hundreds, and each block has the same.
void print_adapters(const std::vector<TrainedWeight>& weights) {
  print_list(fold_layers(weights), [](const AlikeWeights& alike) {
    return (alike.count > 1 ? fmt::format("  ({} of them)", alike.count) : "") + remark_on(alike);
  });
}

}  // namespace

void print_weights(const Trainer& trainer, bool is_lora) {
  std::int64_t count = 0;
  std::int64_t parameters = 0;
  for (const TrainedWeight& weight : trainer.weights()) {
    if (!weight.tied_to.empty() || weight.is_statistic) continue;
    ++count;
    parameters += Array::view(weight.dtype, weight.shape, nullptr).size();
  }
  print_out("Training {} weight{}, {} parameters:\n", count, count == 1 ? "" : "s",
            with_separators(parameters));
  if (is_lora && count > longest_list_of_adapters) {
    print_adapters(trainer.weights());
  } else {
    print_list(trainer.weights(), remark_on);
  }

  // Exporters store many plain numbers as scalars, which would swamp the list. One that has a
  // better reason than its rank is listed with it.
  std::vector<UntrainedWeight> listed;
  std::vector<std::string> scalars;
  for (const UntrainedWeight& constant : trainer.constants()) {
    if (constant.reason == "a scalar") {
      scalars.push_back(constant.name);
    } else {
      listed.push_back(constant);
    }
  }
  if (!listed.empty()) print_out("Left alone, unless --only names them:\n");
  print_list(listed, [](const UntrainedWeight& constant) { return "  (" + constant.reason + ")"; });
  std::fflush(stdout);
  if (scalars.empty()) return;
  print_message(fmt::format("note: these scalars are left alone, unless --only names them: {}",
                            fmt::join(scalars, ", ")));
}

}  // namespace plait::cli
