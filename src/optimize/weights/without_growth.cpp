#include "optimize/weights/without_growth.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/weights/facts.hpp"
#include "optimize/weights/worth_storing.hpp"

namespace plait::optimize {
namespace {

/// Panels are padded to whole vectors. This much of that is not worth packing in every call.
constexpr double tolerated_growth = 1.02;

/// The nodes, in sets that are joined by values of more than one element.
class Kinship {
 public:
  explicit Kinship(const ir::Function& f) {
    for (const ir::NodePtr& node : f.nodes()) {
      for (const ir::Value& operand : node->operands()) {
        const ir::Value* source = &operand;
        while (is_view(source->node->op())) source = &source->operand(0);
        if (source->type().elements() == 1) continue;
        const ir::Node* other = head_of(*operand.node);
        if (const ir::Node* own = head_of(*node); own != other) parents_[own] = other;
      }
    }
  }

  [[nodiscard]] const ir::Node* head_of(const ir::Node& node) const {
    const ir::Node* head = &node;
    while (parents_.contains(head)) head = parents_.at(head);
    return head;
  }

 private:
  std::unordered_map<const ir::Node*, const ir::Node*> parents_;
};

}  // namespace

std::vector<ir::Value> without_growth(const std::vector<ir::Value>& values) {
  const ir::Function f({}, values);
  const Kinship kinship(f);
  std::unordered_map<const ir::Node*, double> room;
  for (const ir::NodePtr& node : f.nodes()) {
    if (!ir::is_stored({node})) continue;
    room[kinship.head_of(*node)] += tolerated_growth * stored_bytes({node, 0});
  }
  for (const ir::Value& x : values) room[kinship.head_of(*x.node)] -= stored_bytes(x);
  std::vector<ir::Value> kept = values;
  std::erase_if(kept, [&](const ir::Value& x) { return room[kinship.head_of(*x.node)] < 0; });
  return kept;
}

}  // namespace plait::optimize
