#include "optimize/simplify/fold_padding.hpp"

#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::Value;

Replacement with_padding_in_window(const Match& match) {
  const Value& padded = match.root().operand(0);
  const ir::Pad& pad = *padded.as<ir::Pad>();
  for (const ir::Shape& counts : {pad.before, pad.after}) {
    if (counts.front() != 0 || counts.back() != 0) return std::nullopt;
    // After a crop, the window's own padding must be zeros and not the cropped elements.
    for (const ir::Expr& count : counts) {
      if (!sym::prove_less_equal(0, count)) return std::nullopt;
    }
  }
  ir::Conv conv = *match.root().as<ir::Conv>();
  for (std::size_t i = 0; i < conv.window.size(); ++i) {
    conv.window[i].before = conv.window[i].before + pad.before[i + 1];
    conv.window[i].after = conv.window[i].after + pad.after[i + 1];
  }
  return ir::make(std::move(conv), {padded.operand(0), match.root().operand(1)});
}

}  // namespace

ir::Function fold_padding(const ir::Function& f, Control& control) {
  const Pattern padded_conv = op<ir::Conv>(op<ir::Pad>(any(), uniform(0)), any());
  return apply_rules(f, {{"fold_padding", padded_conv, with_padding_in_window}}, control);
}

}  // namespace plait::optimize
