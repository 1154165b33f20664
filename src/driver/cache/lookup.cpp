#include "driver/cache/lookup.hpp"

#include <utility>

#include "driver/cache/entry.hpp"
#include "driver/cache/source_lines.hpp"
#include "driver/debug.hpp"

namespace plait::driver::cache {
namespace {

/// For each of `facts`, whether `weights` bear it out.
std::string verdicts_on(const std::vector<ir::Fact>& facts, const std::vector<Array>& weights) {
  std::string verdicts;
  for (const auto& [position, question, answer] : facts) {
    verdicts += question.answer_for(weights.at(position)) == answer ? 'y' : 'n';
  }
  return verdicts;
}

}  // namespace

Found find_or_compile(const Folder& folder, Key key, const std::vector<Array>& weights,
                      const std::function<CompiledStages()>& compile) {
  Stopwatch stopwatch;
  while (const std::optional<std::string> bytes = folder.find(key.digest)) {
    Entry entry = decode(*bytes);
    const std::string verdicts = verdicts_on(entry.stages.facts, weights);
    if (verdicts.find('n') == std::string::npos) {
      if (entry.stages.prepare) move_lines(*entry.stages.prepare, entry.lines, key.lines);
      move_lines(entry.stages.run, entry.lines, key.lines);
      stopwatch.lap("look in the cache");
      return {std::move(entry.stages), true};
    }
    key.digest =
        digest_of({std::as_bytes(std::span(key.digest)), std::as_bytes(std::span(verdicts))});
  }
  stopwatch.lap("look in the cache");
  Entry entry = {compile(), std::move(key.lines)};
  stopwatch = {};
  folder.store(key.digest, encode(entry));
  stopwatch.lap("store in the cache");
  return {std::move(entry.stages)};
}

}  // namespace plait::driver::cache
