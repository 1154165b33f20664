#include "formats/dot/draw.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/text.hpp"
#include "formats/dot/captions.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/packed/panels.hpp"

namespace plait::dot {
namespace {

using Lines = std::vector<std::string>;

constexpr const char* preamble = R"(digraph model {
graph [fontname="Helvetica", fontsize=11, labeljust=l, ranksep=0.3, nodesep=0.3, newrank=true];
node [fontname="Helvetica", fontsize=12, shape=box, style="rounded,filled", color="#777777", height=0.3];
edge [fontname="Helvetica", fontsize=9, fontcolor="#555555", color="#555555", arrowsize=0.7];
)";

constexpr const char* port_colour = "#d5ecd0";

const char* colour_of(const ir::Node& node) {
  if (is_control_flow(node.op())) return "#e3d5f0";
  if (node.as<ir::Contract>() != nullptr || node.as<ir::Conv>() != nullptr) return "#ffd9a8";
  return is_elementwise(node.op()) ? "#ffffff" : "#d6e6f7";
}

/// Where a reader gets a value from: a box, or a leaf that has none.
struct Feed {
  int box = 0;
  const ir::Node* leaf = nullptr;
  /// Which of a box's results, if it has several, and then the views on the way.
  Lines notes = {};
};
using Feeds = std::unordered_map<ir::Value, Feed>;

bool is_folded_leaf(const ir::Node& node) {
  return node.as<ir::Constant>() != nullptr || node.as<ir::Iota>() != nullptr ||
         node.as<ir::FromExtent>() != nullptr;
}

/// A node that no kernel lists, such as a pad that is read through, goes with one that reads it.
std::unordered_map<const ir::Node*, std::size_t> assign_to_kernels(const ir::Function& f,
                                                                   const Kernels& kernels) {
  std::unordered_map<const ir::Node*, std::size_t> kernel_of;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    for (const ir::NodePtr& node : kernels[i]) kernel_of.emplace(node.get(), i);
  }
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    const auto found = kernel_of.find(node.get());
    if (found == kernel_of.end()) continue;
    const std::size_t kernel = found->second;
    for (const ir::Value& x : node->operands()) {
      if (!is_control_flow(x.node->op()) && symbols_bound_by(*x.node).empty()) {
        kernel_of.emplace(x.node.get(), kernel);
      }
    }
  }
  return kernel_of;
}

/// A table, as lines of different sizes would touch.
std::string label_of(Lines lines) {
  std::erase(lines, "");
  if (lines.empty()) return "\"\"";
  return R"(<<table border="0" cellspacing="0" cellpadding="1"><tr><td>)" +
         join(lines, "</td></tr><tr><td>", std::identity()) + "</td></tr></table>>";
}

std::string cluster(int number, const std::string& label, std::string_view style,
                    const std::string& body) {
  return fmt::format("subgraph cluster_{} {{\nlabel=<{}>; {};\n{}}}\n", number, label, style, body);
}

std::string port_type(const Port& port, const ir::Type& type) {
  if (port.axes.empty()) return type_caption(type);
  std::size_t axis = 0;
  const auto text = [&](const ir::Expr& extent) {
    const std::string& name = port.axes.at(axis++);
    return name == to_string(extent) ? name : name + ": " + to_string(extent);
  };
  return escaped(fmt::format("{}[{}]", to_string(type.dtype), join(type.shape, ", ", text)));
}

class Drawing {
 public:
  explicit Drawing(const Cut& cut) : cut_(cut) {}

  std::string draw(const ir::Function& f, const std::vector<Port>& inputs,
                   const std::vector<Port>& outputs) {
    std::string text = preamble;
    Feeds feeds;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const ir::Value& x = f.parameters()[i];
      feeds[x] = {
          add_box({port_name(inputs[i]), port_type(inputs[i], x.type())}, port_colour, text)};
    }
    text += draw_nodes(f, feeds);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const ir::Value& y = f.results()[i];
      const Feed& feed = feeds.at(y);
      const Lines lines = {port_name(outputs[i]), leaf_line(feed, *y.node),
                           port_type(outputs[i], y.type())};
      connect(feed, add_box(lines, port_colour, text));
    }
    return text + edges_ + "}\n";
  }

 private:
  /// `feeds` has those of the parameters, and gains all others.
  std::string draw_nodes(const ir::Function& f, Feeds& feeds) {
    const Kernels kernels = cut_ ? cut_(f) : Kernels();
    const auto kernel_of = assign_to_kernels(f, kernels);

    std::string text;
    Lines bodies(kernels.size());
    for (const ir::NodePtr& node : f.nodes()) {
      if (node->as<ir::Parameter>() != nullptr) continue;
      const auto kernel = kernel_of.find(node.get());
      // A kernel that does nothing but copy a view still costs a pass over memory.
      const bool is_copy =
          kernel != kernel_of.end() && kernels[kernel->second] == std::vector{node};
      if (!is_copy && fold(node, feeds)) continue;
      draw_node(node, feeds, kernel == kernel_of.end() ? text : bodies[kernel->second]);
    }
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (!bodies[i].empty()) text += kernel_cluster(bodies[i]);
    }
    return text;
  }

  /// False if the node needs a box.
  static bool fold(const ir::NodePtr& node, Feeds& feeds) {
    if (is_folded_leaf(*node)) {
      feeds[{node, 0}] = {.leaf = node.get()};
      return true;
    }
    const bool is_packed = ir::is_packed({node, 0}) && node->operands().size() == 1;
    if (!is_view(node->op()) && !is_packed) return false;
    Feed feed = feeds.at(node->operands().front());
    const std::string name(name_of(node->op()));
    if (!is_packed && std::ranges::count(feed.notes, name) == 0) feed.notes.push_back(name);
    feeds[{node, 0}] = std::move(feed);
    return true;
  }

  void draw_node(const ir::NodePtr& node, Feeds& feeds, std::string& text) {
    const bool has_regions = is_control_flow(node->op());
    // Those of a branch or a loop lead into its regions; only a condition leads to the node.
    std::vector<ir::Value> operands = node->operands();
    if (has_regions) operands.resize(node->as<ir::If>() != nullptr ? 1 : 0);

    Lines lines = {op_caption(*node), aside(escaped(node->origin().label))};
    for (const ir::Value& x : operands) {
      const bool is_zero_fill =
          node->as<ir::Pad>() != nullptr && uniform_value(x) == traits(x.dtype()).zero;
      if (!is_zero_fill) lines.push_back(leaf_line(feeds.at(x), *node));
    }
    for (const ir::Type& type : node->types()) lines.push_back(type_caption(type));
    lines.push_back(aside(cost_caption(operation_count(*node))));

    std::string body;
    const int box = add_box(lines, colour_of(*node), has_regions ? body : text);
    for (const ir::Value& x : operands) connect(feeds.at(x), box);
    for (const ir::Value& y : results_of(node)) {
      feeds[y] = {box};
      if (node->types().size() > 1) feeds[y].notes = {fmt::format("result {}", y.index)};
    }
    if (!has_regions) return;
    for (const auto& [name, region] : regions_of(node->op())) {
      body += cluster(next_number_++, "<b>" + std::string(name) + "</b>",
                      R"(style="rounded,filled"; color="#9b7bb8"; fillcolor="#faf7fd")",
                      draw_region(*region, *node, box, feeds));
    }
    text += cluster(next_number_++, op_caption(*node), R"(style="rounded,dashed"; color="#9b7bb8")",
                    body);
  }

  /// A captured value is read straight from outside. The results lead to the box of `holder`.
  std::string draw_region(const ir::Function& region, const ir::Node& holder, int box,
                          const Feeds& outer) {
    const int skipped = std::ssize(holder.operands()) - std::ssize(region.parameters());
    const int carried = carried_count(holder.op());
    std::string text;
    Feeds feeds;
    for (int i = 0; i < std::ssize(region.parameters()); ++i) {
      const ir::Value& x = region.parameters()[i];
      const Feed& feed = feeds[x] = outer.at(holder.operands()[skipped + i]);
      if (skipped + i >= first_captured(holder.op())) continue;
      const std::string title = i < carried ? fmt::format("<b>carried {}</b>", i)
                                            : fmt::format("<b>slice {}</b>", i - carried);
      const int entry =
          add_box({title, leaf_line(feed, holder), type_caption(x.type())}, port_colour, text);
      connect(feed, entry);
      feeds[x] = {entry};
    }
    text += draw_nodes(region, feeds);
    for (int i = 0; i < std::ssize(region.results()); ++i) {
      const ir::Value& y = region.results()[i];
      Feed feed = feeds.at(y);
      if (feed.leaf != nullptr) {
        feed = {add_box({leaf_caption(*feed.leaf, holder)}, "#ffffff", text)};
      }
      if (region.results().size() > 1) {
        feed.notes.push_back(fmt::format("{} {}", i < carried ? "next" : "gives", i));
      }
      connect(feed, box);
    }
    return text;
  }

  std::string kernel_cluster(const std::string& body) {
    return cluster(next_number_++, fmt::format("kernel {}", ++kernels_drawn_),
                   R"(style="rounded,filled"; color="#bbbbbb"; fillcolor="#f0f0f0")", body);
  }

  int add_box(const Lines& lines, const char* colour, std::string& text) {
    text +=
        fmt::format("n{} [label={}, fillcolor=\"{}\"];\n", next_number_, label_of(lines), colour);
    return next_number_++;
  }

  void connect(const Feed& feed, int box) {
    if (feed.leaf != nullptr) return;
    const std::string notes = join(feed.notes, ", ", std::identity());
    edges_ += fmt::format("n{} -> n{}{};\n", feed.box, box,
                          notes.empty() ? "" : " [label=\" " + notes + "\"]");
  }

  static std::string leaf_line(const Feed& feed, const ir::Node& reader) {
    if (feed.leaf == nullptr) return "";
    return "<font point-size=\"10\" color=\"#1f5f99\">" + leaf_caption(*feed.leaf, reader) +
           "</font>";
  }

  static std::string port_name(const Port& port) {
    return port.name.empty() ? "" : "<b>" + escaped(port.name) + "</b>";
  }

  const Cut& cut_;
  /// They come after all clusters, as an edge within one would pull both its ends in.
  std::string edges_;
  int next_number_ = 0;
  int kernels_drawn_ = 0;
};

}  // namespace

std::string draw(const ir::Function& function, const std::vector<Port>& inputs,
                 const std::vector<Port>& outputs, const Cut& cut) {
  return Drawing(cut).draw(function, inputs, outputs);
}

}  // namespace plait::dot
