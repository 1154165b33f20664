// Flash attention. A task is some of the queries of the heads that share one head of keys. A
// query's sums depend on no other query, so the tasks may suit the thread count.

#include <limits>

#include "loop/math.hpp"
#include "schedule/cpu/attention/attention_forms.hpp"
#include "schedule/cpu/generators.hpp"

namespace plait::schedule::cpu {
namespace {

/// Tasks for each further thread. More even out their sizes, and read the keys more often.
constexpr std::int64_t attention_tasks_per_thread = 4;

}  // namespace

Expr emit_attention(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Shape& shape = writer.kernel.anchor.value().shape();
  const Shape heads = ir::first_of(shape, shape.size() - 3);
  const Expr& group = shape.end()[-3];
  const Expr& queries = shape.end()[-2];
  const int panel_size = AttentionInTiles::panel_size(writer.library.target());
  // A panel costs about as much as a quarter of its queries do one by one.
  const Expr few_queries = panel_size / 4;

  const Expr sharers = writer.on_host(ceil_div(
      (writer.library.threads() - 1) * attention_tasks_per_thread, max(product(heads), 1)));
  const auto shared_out = [&](const Expr& count, int most_in_a_task) {
    return Split{count, writer.on_host(min(max(ceil_div(count, most_in_a_task), sharers), count))};
  };
  const Split panels = shared_out(writer.on_host(ceil_div(queries, panel_size) * group),
                                  AttentionInTiles::most_panels);
  const Split members = shared_out(group, AttentionInRows::most_members);
  const Expr has_tiles = writer.on_host(min(max(queries - few_queries, 0), 1));
  const Expr parts = writer.on_host(has_tiles * panels.parts + (1 - has_tiles) * members.parts);
  const Index task = unflatten({product(heads), parts}, writer.task());

  const AttentionHead head(writer, position_in(builder, heads, task[0]));
  AttentionInTiles tiles(writer, head);
  AttentionInRows rows(writer, head);
  // Under a causal mask the last queries take longest, so they go first.
  builder.when_less(
      few_queries, queries, [&] { tiles.emit(panels.range(builder, panels.parts - 1 - task[1])); },
      [&] { rows.emit(members.range(builder, task[1])); });
  return product(heads) * parts;
}

Register first_greatest_score(loop::Builder& builder, Register sink) {
  return greater_number(builder, builder.literal(sink, std::numeric_limits<float>::lowest()), sink);
}

}  // namespace plait::schedule::cpu
