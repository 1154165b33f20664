// A depth-first search that tries the cheapest pair first, and drops a path once it costs as much
// as the best so far.

#include "ops/math/contraction_order.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <set>
#include <tuple>

namespace plait::ops {
namespace {

/// To store an element of a result and load it again, in multiply-adds of a GEMM.
constexpr double cost_of_a_stored_element = 16;
/// After weighing this many pairs, the search settles for the best order that it has.
constexpr int most_pairs_weighed = 20'000;

using LabelSet = std::set<Label>;

class OrderSearch {
 public:
  OrderSearch(const Labels& wanted, const std::map<Label, double>& extents)
      : wanted_(wanted), extents_(extents) {}

  void visit(const std::vector<LabelSet>& operands, double spent) {
    if (operands.size() <= 1) {
      best_ = path_;
      least_cost_ = spent;
      return;
    }
    for (const Move& move : moves(operands)) {
      const bool is_done = pairs_weighed_ > most_pairs_weighed || spent + move.cost >= least_cost_;
      if (is_done && !best_.empty()) return;
      std::vector<LabelSet> rest = operands;
      rest[move.pair.first] = move.result;
      rest.erase(rest.begin() + move.pair.second);
      path_.push_back(move.pair);
      visit(rest, spent + move.cost);
      path_.pop_back();
    }
  }

  [[nodiscard]] const std::vector<ContractedPair>& best() const { return best_; }

 private:
  struct Move {
    ContractedPair pair;
    LabelSet result;
    double cost = 0;
  };

  /// The cheapest first.
  std::vector<Move> moves(const std::vector<LabelSet>& operands) {
    std::map<Label, std::size_t> uses;
    for (const Label label : wanted_) ++uses[label];
    for (const LabelSet& labels : operands) {
      for (const Label label : labels) ++uses[label];
    }
    std::vector<Move> found;
    for (int second = 1; second < std::ssize(operands); ++second) {
      for (int first = 0; first < second; ++first) {
        found.push_back(weigh(operands[first], operands[second], uses));
        found.back().pair = {first, second};
      }
    }
    pairs_weighed_ += std::ssize(found);
    std::ranges::sort(found, {}, [](const Move& move) {
      return std::tuple(move.cost, move.pair.second, move.pair.first);
    });
    return found;
  }

  /// A label that only one operand has is summed before the product.
  [[nodiscard]] Move weigh(const LabelSet& a, const LabelSet& b,
                           const std::map<Label, std::size_t>& uses) const {
    Labels both;
    std::ranges::set_union(a, b, std::back_inserter(both));
    Move move = {};
    double products = 1;
    double elements = 1;
    for (const Label label : both) {
      if (uses.at(label) > 1) products *= extents_.at(label);
      if (uses.at(label) == a.count(label) + b.count(label)) continue;
      elements *= extents_.at(label);
      move.result.insert(label);
    }
    move.cost = products + elements * cost_of_a_stored_element;
    return move;
  }

  const Labels& wanted_;
  const std::map<Label, double>& extents_;
  std::vector<ContractedPair> path_;
  std::vector<ContractedPair> best_;
  double least_cost_ = std::numeric_limits<double>::infinity();
  std::ptrdiff_t pairs_weighed_ = 0;
};

}  // namespace

std::vector<ContractedPair> contraction_order(const std::vector<Labels>& operands,
                                              const Labels& wanted,
                                              const std::map<Label, double>& extents) {
  std::vector<LabelSet> sets;
  sets.reserve(operands.size());
  for (const Labels& labels : operands) sets.emplace_back(labels.begin(), labels.end());
  OrderSearch search(wanted, extents);
  search.visit(sets, 0);
  return search.best();
}

}  // namespace plait::ops
