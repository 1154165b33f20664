#include "backend/llvm/memory.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>
#include <set>

namespace plait::backend {
namespace {

using llvm::Value;
using loop::Address;
using loop::Buffer;
using sym::Expr;

const llvm::Align any_alignment;
/// With more, the shuffles cost as much as a load for each lane.
constexpr std::int64_t most_shuffled_loads = 4;

bool is_vector_mask(const Value* mask) { return mask != nullptr && lanes_of(mask) > 1; }

/// For each element of a load, whether `mask` holds for any of the lanes that read it.
Value* wanted_by_any(IrBuilder& ir, Value* mask, const std::vector<std::vector<int>>& readers) {
  Value* none = llvm::Constant::getNullValue(mask->getType());
  const std::size_t most = std::ranges::max(readers, {}, &std::vector<int>::size).size();
  std::vector<Value*> turns;
  for (std::size_t turn = 0; turn < std::max<std::size_t>(most, 1); ++turn) {
    std::vector<int> lanes(readers.size());
    std::ranges::transform(readers, lanes.begin(), [&](const std::vector<int>& own) {
      return turn < own.size() ? own[turn] : lanes_of(mask);
    });
    turns.push_back(ir.CreateShuffleVector(mask, none, lanes));
  }
  return ir.CreateOr(turns);
}

}  // namespace

llvm::AllocaInst* allocate_on_stack(IrBuilder& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return IrBuilder(&entry, entry.begin()).CreateAlloca(type);
}

void Memory::bind(const Buffer& buffer, Value* start) {
  regions_[buffer.id] = {start, llvm::AAMDNodes()};
}

void Memory::declare_disjoint(const std::vector<Buffer>& buffers) {
  llvm::LLVMContext& context = ir_.getContext();
  llvm::MDBuilder metadata(context);
  llvm::MDNode* domain = metadata.createAnonymousAliasScopeDomain();
  std::vector<llvm::Metadata*> scopes(buffers.size());
  for (llvm::Metadata*& scope : scopes) scope = metadata.createAnonymousAliasScope(domain);
  for (std::size_t position = 0; position < buffers.size(); ++position) {
    // One of two accesses naming the other's scope is enough, so each names those before it.
    llvm::AAMDNodes& aliasing = regions_.at(buffers[position].id).aliasing;
    aliasing.Scope = llvm::MDNode::get(context, scopes[position]);
    aliasing.NoAlias = llvm::MDNode::get(context, llvm::ArrayRef(scopes).take_front(position));
  }
}

void Memory::alias(const Buffer& buffer, const Address& start) {
  regions_[buffer.id] = {pointer(start), regions_.at(start.buffer.id).aliasing};
}

// The constant comes last: neighbouring accesses then share the rest, and differ only in their
// displacement. No step is `inbounds`, since a masked-off address may be anywhere.
Value* Memory::pointer(const Address& address, int lane) {
  const std::optional<Expr> stride = lane > 0 ? indices_.lane_stride(address.offset) : std::nullopt;
  if (stride && stride->constant())
    return pointer({address.buffer, address.offset + *stride * lane});

  const std::pair now(ir_.GetInsertBlock(), indices_.rebindings());
  if (std::exchange(places_made_, now) != now) places_.clear();
  const std::int64_t constant = address.offset.offset();
  llvm::Type* element = memory_type(ir_, address.buffer.dtype);
  const Place key = {regions_.at(address.buffer.id).start, element, address.offset - constant,
                     lane};
  Value*& place = places_[key];
  if (place == nullptr && stride) {
    Value* before = pointer({address.buffer, key.terms}, lane - 1);
    place = ir_.CreateGEP(element, before, indices_.evaluate(*stride));
  } else if (place == nullptr) {
    place = key.start;
    for (Value* step : indices_.summands(key.terms, lane))
      place = ir_.CreateGEP(element, place, step);
  }
  return constant == 0 ? place : ir_.CreateGEP(element, place, ir_.getInt64(constant));
}

Value* Memory::load(const Address& address, int lanes, Value* mask) {
  return from_memory(ir_, address.buffer.dtype, load_lanes(address, lanes, mask));
}

Value* Memory::load_lanes(const Address& address, int lanes, Value* mask) {
  if (lanes == 1) return read(address, 0, 1, mask);
  if (const std::optional<Expr> stride = indices_.lane_stride(address.offset)) {
    if (stride->constant() == 1) return load_contiguous(address, lanes, mask);
    if (stride->constant() == 0) return load_broadcast(address, lanes, mask);
    if (stride->bounds().lowest >= 0 && stride->bounds().highest <= 1) {
      return load_contiguous_or_broadcast(address, *stride, lanes, mask);
    }
  }
  if (Value* shuffled = load_shuffled(address, lanes, mask)) return shuffled;
  return from_lanes(ir_, lanes, [&](int lane) {
    return read(address, lane, 1, mask != nullptr ? lane_of(ir_, mask, lane) : nullptr);
  });
}

Value* Memory::load_contiguous(const Address& address, int lanes, Value* mask) {
  if (!is_vector_mask(mask)) return read(address, 0, lanes, mask);
  llvm::Type* type = memory_type(ir_, address.buffer.dtype, lanes);
  return annotate(address, ir_.CreateMaskedLoad(type, pointer(address), any_alignment, mask,
                                                llvm::Constant::getNullValue(type)));
}

Value* Memory::load_broadcast(const Address& address, int lanes, Value* mask) {
  if (!is_vector_mask(mask)) return splat(ir_, read(address, 0, 1, mask), lanes);
  Value* all = splat(ir_, read(address, 0, 1, ir_.CreateOrReduce(mask)), lanes);
  return ir_.CreateSelect(mask, all, llvm::Constant::getNullValue(all->getType()));
}

Value* Memory::load_contiguous_or_broadcast(const Address& address, const Expr& stride, int lanes,
                                            Value* mask) {
  llvm::BasicBlock* contiguous = append_block(ir_);
  llvm::BasicBlock* broadcast = append_block(ir_);
  llvm::BasicBlock* after = append_block(ir_);
  ir_.CreateCondBr(ir_.CreateIsNotNull(indices_.evaluate(stride)), contiguous, broadcast);
  ir_.SetInsertPoint(after);
  llvm::PHINode* loaded = ir_.CreatePHI(memory_type(ir_, address.buffer.dtype, lanes), 2);
  ir_.SetInsertPoint(contiguous);
  loaded->addIncoming(load_contiguous(address, lanes, mask), contiguous);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(broadcast);
  loaded->addIncoming(load_broadcast(address, lanes, mask), broadcast);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
  return loaded;
}

// The last load overlaps the one before, so that none reaches past the lanes' own elements.
Value* Memory::load_shuffled(const Address& address, int lanes, Value* mask) {
  const auto distances = indices_.lane_distances(address.offset, lanes);
  if (!distances || (mask != nullptr && !is_vector_mask(mask))) return nullptr;
  const auto [lowest, highest] = std::ranges::minmax(*distances);
  const std::int64_t span = highest - lowest + 1;
  if (span < 2 || span > most_shuffled_loads * lanes) return nullptr;

  const int width =
      static_cast<int>(std::bit_floor<std::uint64_t>(std::min<std::int64_t>(span, lanes)));
  llvm::Type* type = memory_type(ir_, address.buffer.dtype, width);
  Value* first = pointer(address);
  std::vector<Value*> parts;
  std::vector<int> sources(lanes, -1);
  for (std::int64_t next = lowest; next <= highest; next += width) {
    const std::int64_t start = std::min(next, highest + 1 - width);
    std::vector<std::vector<int>> readers(width);
    for (int lane = 0; lane < lanes; ++lane) {
      const std::int64_t place = (*distances)[lane] - start;
      if (sources[lane] >= 0 || place >= width) continue;
      sources[lane] = static_cast<int>(std::ssize(parts) * width + place);
      readers[place].push_back(lane);
    }
    Value* place = ir_.CreateGEP(type->getScalarType(), first, ir_.getInt64(start));
    if (mask == nullptr) {
      parts.push_back(annotate(address, ir_.CreateAlignedLoad(type, place, any_alignment)));
    } else {
      Value* wanted = wanted_by_any(ir_, mask, readers);
      parts.push_back(annotate(address, ir_.CreateMaskedLoad(type, place, any_alignment, wanted,
                                                             llvm::Constant::getNullValue(type))));
    }
  }
  Value* loaded = ir_.CreateShuffleVector(
      parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir_, parts), sources);
  const bool repeats = std::set(distances->begin(), distances->end()).size() < distances->size();
  if (mask == nullptr || !repeats) return loaded;
  return ir_.CreateSelect(mask, loaded, llvm::Constant::getNullValue(loaded->getType()));
}

Value* Memory::read(const Address& address, int lane, int count, Value* mask) {
  Value* place = pointer(address, lane);
  if (mask != nullptr) place = ir_.CreateSelect(mask, place, zeros());
  llvm::Type* type = memory_type(ir_, address.buffer.dtype, count);
  return annotate(address, ir_.CreateAlignedLoad(type, place, any_alignment));
}

void Memory::store(const Address& address, Value* value, Value* mask) {
  value = to_memory(ir_, address.buffer.dtype, value);
  if (mask == nullptr || is_vector_mask(mask)) {
    store_lanes(address, value, mask);
    return;
  }
  llvm::BasicBlock* storing = append_block(ir_);
  llvm::BasicBlock* after = append_block(ir_);
  ir_.CreateCondBr(mask, storing, after);
  ir_.SetInsertPoint(storing);
  store_lanes(address, value, nullptr);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
}

void Memory::store_lanes(const Address& address, Value* value, Value* mask) {
  const int lanes = lanes_of(value);
  if (lanes > 1 && indices_.lane_stride(address.offset) == Expr(1)) {
    Value* place = pointer(address);
    if (mask != nullptr) {
      annotate(address, ir_.CreateMaskedStore(value, place, any_alignment, mask));
    } else {
      annotate(address, ir_.CreateAlignedStore(value, place, any_alignment));
    }
    return;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    Value* place = pointer(address, lane);
    if (mask != nullptr) {
      if (discard_ == nullptr) discard_ = allocate_on_stack(ir_, ir_.getInt64Ty());
      place = ir_.CreateSelect(lane_of(ir_, mask, lane), place, discard_);
    }
    annotate(address, ir_.CreateAlignedStore(lane_of(ir_, value, lane), place, any_alignment));
  }
}

void Memory::prefetch(const loop::Prefetch& hint) {
  Value* for_reading = ir_.getInt32(0);
  Value* locality = ir_.getInt32(hint.into_level1 ? 3 : 2);
  Value* data_cache = ir_.getInt32(1);
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {pointer(hint.address), for_reading, locality, data_cache});
}

/// Enough for the widest load.
Value* Memory::zeros() {
  llvm::Type* type = llvm::ArrayType::get(ir_.getInt64Ty(), loop::most_lanes);
  auto* global = llvm::cast<llvm::GlobalVariable>(
      ir_.GetInsertBlock()->getModule()->getOrInsertGlobal("zeros", type));
  if (!global->hasInitializer()) {
    global->setInitializer(llvm::Constant::getNullValue(type));
    global->setConstant(true);
    global->setLinkage(llvm::GlobalValue::PrivateLinkage);
    global->setAlignment(llvm::Align(64));
  }
  return global;
}

Value* Memory::annotate(const Address& address, llvm::Instruction* access) const {
  access->setAAMetadata(regions_.at(address.buffer.id).aliasing);
  return access;
}

}  // namespace plait::backend
