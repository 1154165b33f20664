#include "schedule/gpu/teams.hpp"

#include <algorithm>
#include <bit>

namespace plait::schedule::gpu {
namespace {

/// A member with fewer elements spends more time in the tree than on them.
constexpr std::int64_t least_share = 2;
/// A length that is only likely to be short may be long, so it gets at least a warp.
constexpr std::int64_t least_assumed_length = 64;

}  // namespace

int team_size(const KernelWriter& writer, const Expr& length) {
  const std::int64_t assumed =
      std::min(std::max(likely(length), least_assumed_length), length.bounds().highest);
  const std::int64_t size = std::clamp<std::int64_t>(assumed / least_share, 1, writer.group_size);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
}

Teams::Teams(KernelWriter& writer, const Expr& lines, int size, Neighbours neighbours)
    : writer_(writer),
      builder_(writer.builder),
      lines_(lines),
      size_(size),
      neighbours_(neighbours) {
  const int teams = writer.group_size / size;
  groups_ = ceil_div(lines, teams);
  const Expr item = item_number(writer);
  const bool by_team = neighbours == Neighbours::members;
  team_ = known_below(builder_, by_team ? floor_div(item, size) : mod(item, teams), teams);
  member_ = known_below(builder_, by_team ? mod(item, size) : floor_div(item, teams), size);
  wanted_line_ = group_number(writer, groups_) * teams + team_;
  line_ = known_below(builder_, min(wanted_line_, lines - 1), lines);
}

void Teams::if_needed(const std::function<void()>& body) const {
  builder_.when_less(wanted_line_, lines_, body);
}

void Teams::as_leader(const std::function<void()>& body) const {
  if_needed([&] { builder_.when_less(member_, 1, body); });
}

void Teams::for_each(const Expr& length, const Visit& body) const {
  if (length == 0) return;
  if_needed([&] {
    builder_.repeat(share_of(length), [&](const Expr& turn) {
      body(known_below(builder_, turn * size_ + member_, length));
    });
  });
}

Register Teams::reduce(BinaryOp op, Register identity, const Expr& length,
                       const std::function<Register(const Expr&)>& element) {
  const Register lanes = builder_.variable(identity);
  if (length == 0) return builder_.reduce_lanes(op, lanes);
  if_needed([&] {
    builder_.assign(lanes, fold(writer_, op, identity, share_of(length), [&](const Expr& turn) {
                      return element(known_below(builder_, turn * size_ + member_, length));
                    }));
  });
  const Register own = builder_.reduce_lanes(op, lanes);
  if (size_ == 1) return own;

  const int branches = 1 << (std::countr_zero(static_cast<unsigned>(size_)) / 2);
  const loop::Buffer leaves = level(own.dtype, 0);
  const loop::Buffer forks = level(own.dtype, 1);
  builder_.store({leaves, slot_of(member_)}, own);
  builder_.emit(loop::Barrier{});
  builder_.when_less(member_, branches, [&] {
    builder_.store({forks, slot_of(member_)},
                   fold_slots(op, leaves, size_ / branches, member_, branches));
  });
  builder_.emit(loop::Barrier{});
  return fold_slots(op, forks, branches, 0, 1);
}

Register Teams::reduce_earlier(BinaryOp op, Register value) {
  const loop::Buffer slots = level(value.dtype, 0);
  builder_.store({slots, slot_of(member_)}, value);
  builder_.emit(loop::Barrier{});
  return fold_slots(op, slots, member_, 0, 1);
}

Expr Teams::share_of(const Expr& length) const { return ceil_div(length - member_, size_); }

Expr Teams::slot_of(const Expr& member) const {
  if (neighbours_ == Neighbours::members) return team_ * size_ + member;
  return member * (writer_.group_size / size_) + team_;
}

loop::Buffer Teams::level(DType dtype, int which) {
  const auto [entry, is_new] = levels_.try_emplace({dtype, which});
  if (is_new) entry->second = builder_.local(dtype, writer_.group_size);
  return entry->second;
}

Register Teams::fold_slots(BinaryOp op, loop::Buffer slots, const Expr& count, const Expr& first,
                           int step) {
  const Register identity = builder_.literal(identity_of(op, slots.dtype));
  return fold(writer_, op, identity, count,
              [&](const Expr& i) { return builder_.load({slots, slot_of(first + i * step)}); });
}

}  // namespace plait::schedule::gpu
