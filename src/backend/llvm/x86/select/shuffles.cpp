#include "backend/llvm/x86/select/shuffles.hpp"

#include <algorithm>
#include <bit>

namespace plait::backend::x86 {
namespace {

using Words = llvm::SmallVector<Word, 16>;

/// Most shuffles work on each group of 16 bytes by itself.
constexpr int words_in_a_group = 4;

bool matches(const Words& words, const auto& word_at) {
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i].source != none && words[i] != word_at(i)) return false;
  }
  return true;
}

/// Words that come in `fields` units of `unit` words, each of which an immediate chooses with
/// `bits` bits. The pattern repeats to the end of the register. The first half of the units is from
/// `a`, and the second from `b`.
std::optional<int> choices_for(const Words& words, Register a, Register b, int unit, int fields,
                               int bits) {
  const int period = unit * fields;
  std::array<int, 4> choices = {};
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i].source != none) choices[i % period / unit] = words[i].position % period / unit;
  }
  const bool fits = matches(words, [&](int i) {
    const int field = i % period / unit;
    return Word{2 * field < fields ? a : b, i / period * period + choices[field] * unit + i % unit};
  });
  if (!fits) return std::nullopt;
  int immediate = 0;
  for (int field = 0; field < fields; ++field) immediate |= choices[field] << (bits * field);
  return immediate;
}

/// Swaps the middle two quarters of eight words.
int cross(int position) { return position / 2 % 3 == 0 ? position : position ^ 6; }
constexpr int crossing = 0b11'01'10'00;

class Shuffler {
 public:
  Shuffler(Writer& out, int bytes) : out_(out), bytes_(bytes), width_(out.width(bytes)) {}

  /// `words` fill a register, and are all from `a` or `b`.
  Register run(const Words& words, Register a, Register b) {
    if (matches(words, [&](int i) { return Word{a, i}; })) return a;
    for (const auto& [first, second] : {std::pair(a, b), std::pair(b, a)}) {
      if (const auto made = within_groups(words, first, second)) return *made;
      if (const auto made = by_groups(words, first, second)) return *made;
    }
    if (matches(words, [&](int i) { return Word{words[i].source, i}; })) return blend(words, a, b);
    if (a == b) return permute(words, a);
    if (out_.has_avx512()) return add("VPERMT2PS", "rr", {a, positions(words, b), b});
    for (const auto& [first, second] : {std::pair(a, b), std::pair(b, a)}) {
      if (const auto made = with_crossing(words, first, second)) return *made;
    }
    const Register from_a = run(only_from(words, a), a, a);
    return blend(words, from_a, run(only_from(words, b), b, b), b);
  }

 private:
  Register add(const char* name, const char* form, Writer::Sources sources,
               std::optional<std::int64_t> immediate = std::nullopt) {
    return out_.share(llvm::Twine(name) + width_ + form, in_vector(bytes_), sources, immediate);
  }

  static Words only_from(Words words, Register source) {
    std::ranges::replace_if(words, [&](const Word& word) { return word.source != source; }, Word());
    return words;
  }

  std::optional<Register> within_groups(const Words& words, Register a, Register b) {
    for (const int half : {0, 2}) {
      const auto unpacked = [&](int i) {
        return Word{i % 2 == 0 ? a : b, i / 4 * 4 + half + i % 4 / 2};
      };
      if (matches(words, unpacked)) return add(half == 0 ? "VUNPCKLPS" : "VUNPCKHPS", "rr", {a, b});
    }
    const std::optional<int> choices = choices_for(words, a, b, 1, words_in_a_group, 2);
    if (!choices) return std::nullopt;
    return add("VSHUFPS", "rri", {a, b}, choices);
  }

  std::optional<Register> by_groups(const Words& words, Register a, Register b) {
    if (bytes_ == 16) return std::nullopt;
    const int half = bytes_ / 8;
    if (matches(words, [&](int i) { return Word{i < half ? a : b, i % half}; })) {
      return concatenate(out_, {a, b}, bytes_ / 2).front();
    }
    const int bits = bytes_ == 64 ? 2 : out_.has_avx512() ? 1 : 4;
    const std::optional<int> choices =
        choices_for(words, a, b, words_in_a_group, bytes_ / 16, bits);
    if (!choices) return std::nullopt;
    if (out_.has_avx512()) return add("VSHUFF32X4", "rri", {a, b}, choices);
    return out_.share("VPERM2F128rri", in_vector(bytes_), {a, b}, *choices | 0x20);
  }

  /// Takes from `b` each word whose source is `chosen`, or by default `b`; the rest from `a`.
  Register blend(const Words& words, Register a, Register b, Register chosen = none) {
    int bits = 0;
    for (int i = 0; i < std::ssize(words); ++i) {
      if (words[i].source == (chosen != none ? chosen : b)) bits |= 1 << i;
    }
    if (out_.has_avx512()) return add("VBLENDMPS", "rrk", {out_.mask(bits), a, b});
    return add("VBLENDPS", "rri", {a, b}, bits);
  }

  Register permute(const Words& words, Register a) {
    if (const auto pairs = bytes_ > 16 ? choices_for(words, a, a, 2, 4, 2) : std::nullopt) {
      return add("VPERMPD", "ri", {a}, pairs);
    }
    return add("VPERMPS", "rr", {positions(words, none), a});
  }

  /// How AVX2 takes two vectors apart into even and odd words, or zips them together.
  std::optional<Register> with_crossing(const Words& words, Register a, Register b) {
    if (bytes_ != 32) return std::nullopt;
    const auto crossed = [&](Register x) { return add("VPERMPD", "ri", {x}, crossing); };
    Words before = words;
    for (int i = 0; i < std::ssize(words); ++i) before[cross(i)] = words[i];
    if (const auto made = within_groups(before, a, b)) return crossed(*made);
    const Register crossed_a = crossed(a);
    const Register crossed_b = crossed(b);
    Words after = words;
    for (Word& word : after) {
      if (word.source != none)
        word = {word.source == a ? crossed_a : crossed_b, cross(word.position)};
    }
    return within_groups(after, crossed_a, crossed_b);
  }

  /// Those of `second` are counted on from the end of the first source.
  Register positions(const Words& words, Register second) {
    std::string bytes;
    for (const auto& [source, position] : words) {
      bytes += Writer::bytes_of(position + (source == second ? words.size() : 0), 4);
    }
    return out_.vector(bytes);
  }

  Writer& out_;
  int bytes_;
  const char* width_;
};

/// Brings whole groups to the start of a register. The source has at least `offset + bytes`.
Register extract(Writer& out, Register source, int offset, int bytes) {
  const char* name = out.has_avx512() ? "VEXTRACTF32X4Z256rri" : "VEXTRACTF128rri";
  if (offset >= 32) name = bytes == 32 ? "VEXTRACTF64X4Zrri" : "VEXTRACTF32X4Zrri";
  return out.share(name, in_vector(bytes), {source}, offset / bytes);
}

}  // namespace

Register shuffle(Writer& out, Words words) {
  Parts sources;
  int reach = static_cast<int>(words.size());
  for (const auto& [source, position] : words) {
    if (source == none) continue;
    if (!llvm::is_contained(sources, source)) sources.push_back(source);
    reach = std::max(reach, position + 1);
  }
  const int count = static_cast<int>(words.size());
  if (sources.empty()) return out.zeros(in_vector(4 * count).bytes);
  if (sources.size() > 3) throw Declined{"a shuffle of four registers"};
  if (sources.size() == 3) {
    Words pair = words;
    for (Word& word : pair) {
      if (word.source != sources[0] && word.source != sources[1]) word = {};
    }
    const Register merged = shuffle(out, pair);
    for (int i = 0; i < count; ++i) {
      if (pair[i].source != none) words[i] = {merged, i};
    }
    return shuffle(out, words);
  }
  const Register a = sources.front();
  const int start = (reach - 1) / count * count;
  if (matches(words, [&](int i) { return Word{a, start + i}; })) {
    return slice(out, a, 4 * start, 4 * count);
  }
  words.resize(std::max<int>(words_in_a_group, std::bit_ceil(static_cast<unsigned>(reach))));
  return Shuffler(out, 4 * static_cast<int>(words.size())).run(words, a, sources.back());
}

Register slice(Writer& out, Register source, int offset, int bytes) {
  const int size = std::max(bytes, 16);
  if (offset >= size) source = extract(out, source, offset / size * size, size);
  if (offset % size == 0) return source;
  return out.share(llvm::Twine("VPSRLDQ") + out.width(16) + "ri", in_vector(16), {source},
                   offset % size);
}

Parts concatenate(Writer& out, Parts pieces, int piece_bytes) {
  for (int bytes = 2 * piece_bytes; pieces.size() > 1 && bytes <= out.vector_bytes(); bytes *= 2) {
    const char* name = out.has_avx512() ? "VINSERTF32X4Z256rri" : "VINSERTF128rri";
    if (bytes == 64) name = "VINSERTF64X4Zrri";
    for (std::size_t i = 0; i < pieces.size(); i += 2) {
      const Register low = pieces[i] != none ? pieces[i] : pieces[i + 1];
      const Register high = pieces[i + 1];
      pieces[i / 2] =
          high == none
              ? low
              : Register(out.add(name, in_vector(bytes), {low, high}).with(1).reads(bytes / 2));
    }
    pieces.resize(pieces.size() / 2);
  }
  for (Register& part : pieces) {
    if (part == none) part = out.zeros(out.vector_bytes());
  }
  return pieces;
}

Register broadcast(Writer& out, Register source, int element, int bytes) {
  if (element < 4) throw Declined{"a splat of narrow integers"};
  const char* name = element == 4 ? "VBROADCASTSS" : bytes == 16 ? "VMOVDDUP" : "VBROADCASTSD";
  return out.add(llvm::Twine(name) + out.width(bytes) + "rr", in_vector(bytes), {source})
      .as(Role::broadcast)
      .reads(element);
}

}  // namespace plait::backend::x86
