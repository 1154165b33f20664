// A task is some panels of the queries of one head. Each query's sums depend on the counts of
// queries and keys alone, so the tasks may suit the thread count.

#include "schedule/cpu/attention/attention_forms.hpp"
#include "schedule/cpu/generators.hpp"

namespace plait::schedule::cpu {

Expr emit_attention(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const Shape heads(anchor.shape().begin(), anchor.shape().end() - 2);
  const Expr queries = anchor.shape().end()[-2];
  const int panel_size = AttentionInTiles::panel_size(writer.library.target());

  const Expr panels = writer.on_host(ceil_div(queries, panel_size));
  const Expr sharers = writer.on_host(ceil_div(writer.library.threads(), max(product(heads), 1)));
  const Split parts = {
      panels,
      writer.on_host(min(max(ceil_div(panels, AttentionInTiles::most_panels), sharers), panels))};
  const Index task = unflatten({product(heads), parts.parts}, writer.task());

  const ir::AttentionParts values = ir::parts_of_attention(anchor);
  const AttentionHead head(writer, values, position_in(builder, heads, task[0]));
  AttentionInTiles tiles(writer, head);
  AttentionInRows rows(writer, head);
  // A panel costs about as much as a quarter of its queries do one by one.
  builder.when_less(
      panel_size / 4, queries, [&] { tiles.emit(parts.range(builder, task[1])); },
      [&] { rows.emit(); });
  return product(heads) * parts.parts * min(head.features, 1);
}

}  // namespace plait::schedule::cpu
