// Taking vectors apart and putting them together.

#include <llvm/Analysis/VectorUtils.h>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

constexpr int group_bytes = 16;

int constant_lane(const llvm::Value* lane) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(lane);
  if (constant == nullptr) throw Declined{"a lane that is not a constant"};
  return static_cast<int>(constant->getZExtValue());
}

}  // namespace

Register Selector::to_vector_register(const Value* scalar) {
  if (!is_in_integer(scalar->getType())) return register_of(scalar);
  const int bytes = scalar->getType()->isIntegerTy(64) ? 8 : 4;
  const char* name = bytes == 8 ? "VMOV64toPQI" : "VMOVDI2PDI";
  return out_
      .add(llvm::Twine(name) + out_.single_width() + "rr", in_vector(16), {register_of(scalar)})
      .as(Role::move)
      .reads(bytes);
}

Register Selector::extract_lane(const llvm::Instruction& at) {
  const Value* vector = at.getOperand(0);
  const int lane = constant_lane(at.getOperand(1));
  if (is_mask(vector->getType())) {
    const int lanes = lanes_in(vector->getType());
    const Layout layout = layout_of(values_.lookup(vector).element, lanes);
    const Register bits =
        bits_of(mask_of(vector, layout.element, lanes)[lane / layout.lanes], layout);
    const Register lowest = out_.add("RORX64ri", in_integer, {bits}).with(lane % layout.lanes);
    return out_.add("AND32ri8", in_integer, {lowest}).with(1);
  }
  const Layout layout = layout_of(vector->getType());
  const Register part = parts_of(vector)[lane / layout.lanes];
  const int offset = lane % layout.lanes * layout.element;
  if (layout.is_float) return slice(out_, part, offset, layout.element);
  const Register group = slice(out_, part, offset / group_bytes * group_bytes, group_bytes);
  return out_
      .add(llvm::Twine("VPEXTR") + letter_for(layout.element) + out_.single_width() + "rri",
           in_integer, {group})
      .with(offset % group_bytes / layout.element);
}

void Selector::insert_lane(const llvm::Instruction& at) {
  const Value* before = at.getOperand(0);
  const auto only_splats = [](const llvm::User* user) {
    return llvm::isa<llvm::ShuffleVectorInst>(user) && llvm::getSplatValue(user) != nullptr;
  };
  if (llvm::all_of(at.users(), only_splats)) return;

  const Layout layout = layout_of(at.getType());
  const int in_a_part = layout.bytes() / group_bytes;
  Parts groups = unfinished_.lookup(before);
  if (groups.empty()) {
    groups.assign(static_cast<std::size_t>(layout.parts) * in_a_part, none);
    const Parts parts = llvm::isa<llvm::UndefValue>(before) ? Parts() : parts_of(before);
    for (int i = 0; i < std::ssize(parts) * in_a_part; ++i) {
      groups[i] = slice(out_, parts[i / in_a_part], i % in_a_part * group_bytes, group_bytes);
    }
  }
  const int offset = constant_lane(at.getOperand(2)) * layout.element;
  const int lane = offset % group_bytes / layout.element;
  Register& group = groups[offset / group_bytes];
  const Value* scalar = at.getOperand(1);
  if (group == none && lane == 0) {
    group = to_vector_register(scalar);
  } else {
    const Register x = register_of(scalar);
    if (group == none) group = out_.zeros(group_bytes);
    if (layout.is_float && layout.element == 8) {
      const Register low = lane == 0 ? x : group;
      const int from_high = lane == 0 ? 2 : 0;
      const Register high = lane == 0 ? group : x;
      group = shuffle(out_, {{low, 0}, {low, 1}, {high, from_high}, {high, from_high + 1}});
    } else {
      const std::string name =
          layout.is_float ? "VINSERTPS" : std::string("VPINSR") + letter_for(layout.element);
      group = out_.add(name + out_.single_width() + "rri", in_vector(16), {group, x})
                  .with(layout.is_float ? lane << 4 : lane)
                  .reads(layout.element);
    }
  }
  if (at.hasOneUse() && llvm::isa<llvm::InsertElementInst>(at.user_back())) {
    unfinished_[&at] = groups;
  } else {
    give(at, concatenate(out_, groups, group_bytes));
  }
}

void Selector::select_shuffle(const llvm::ShuffleVectorInst& at) {
  const int lanes = lanes_in(at.getType());
  const bool of_masks = is_mask(at.getType());
  const Layout to = of_masks ? layout_of(4, lanes) : layout_of(at.getType());
  if (const Value* scalar = llvm::getSplatValue(&at)) {
    return give(at, of_masks ? mask_of(scalar, 4, lanes)
                             : Parts(to.parts, broadcast(out_, to_vector_register(scalar),
                                                         to.element, to.bytes())));
  }
  if (to.element == 1) decline(at);
  const Layout from = layout_of(to.element, lanes_in(at.getOperand(0)->getType()));
  // Mask registers are shuffled by way of vectors.
  const bool converts = of_masks && out_.has_avx512();
  Parts sources = parts_of(at.getOperand(0));
  llvm::append_range(sources, parts_of(at.getOperand(1)));
  for (Register& source : sources) {
    if (converts)
      source = out_.share(llvm::Twine("VPMOVM2D") + out_.width(from.bytes()) + "rk",
                          in_vector(from.bytes()), {source});
  }
  const int words = to.element / 4;
  give(at, each_part(to, [&](int part) {
         llvm::SmallVector<Word, 16> wanted;
         for (const int lane :
              at.getShuffleMask().slice(static_cast<std::size_t>(part) * to.lanes, to.lanes)) {
           for (int word = 0; word < words; ++word) {
             wanted.push_back(
                 lane < 0 ? Word()
                          : Word{sources[lane / from.lanes], lane % from.lanes * words + word});
           }
         }
         const Register made = shuffle(out_, wanted);
         return converts ? out_.share(llvm::Twine("VPMOVD2M") + out_.width(to.bytes()) + "kr",
                                      in_mask, {made})
                         : made;
       }));
}

}  // namespace plait::backend::x86
