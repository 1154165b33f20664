// A language model of the Llama family, from a GGUF file. It continues some token ids greedily:
//
//     llama MODEL.gguf COUNT ID...
//
// chat.py is the same model in Python, with a tokenizer.

#include <fmt/ranges.h>
#include <plait/plait.hpp>

#include <algorithm>

using namespace plait;

namespace {

const Axis place{"place"}, past{"past"}, word{"word"}, embed{"embed"}, input{"input"}, head{"head"},
    group{"group"}, width{"width"};

/// The keys and the values of the tokens that a layer has seen.
struct Cache {
  Tensor keys;
  Tensor values;
  PLAIT_FIELDS(keys, values)
};
using Caches = std::vector<Cache>;

class Llama {
 public:
  explicit Llama(Gguf file) : file_(std::move(file)) {
    if (setting("general.architecture").text() != "llama") {
      throw Error("the model's architecture is not llama");
    }
    const auto is_bias = [](const auto& tensor) { return tensor.first.ends_with(".bias"); };
    if (std::ranges::any_of(file_.tensors, is_bias)) throw Error("this example has no biases");
    const auto scaling = file_.metadata.find("llama.rope.scaling.type");
    if (scaling != file_.metadata.end() && scaling->second.text() != "none") {
      throw Error("this example has no " + scaling->second.text() + " scaling of positions");
    }
    const std::int64_t query_heads = setting("llama.attention.head_count").integer();
    heads_ = setting("llama.attention.head_count_kv").integer();
    if (heads_ < 1 || query_heads < heads_) throw Error("the model's counts of heads are wrong");
    group_ = query_heads / heads_;
    width_ = weight("blk.0.attn_k").extent(0).value() / heads_;
    rotary_ = {.base = setting("llama.rope.freq_base").number(), .interleaved = true};
    if (file_.tensors.contains("rope_freqs.weight")) {  // From Llama 3.1 on.
      const Tensor exponents = iota(width_ / 2, DType::f32) * -2 / width_;
      rotary_.frequencies = pow(rotary_.base, exponents) / weight("rope_freqs");
    }
  }

  [[nodiscard]] Caches empty_caches() const {
    const Tensor nothing = zeros({head(heads_), past(0), width(width_)});
    return Caches(setting("llama.block_count").integer(), {nothing, nothing});
  }

  /// Reads `tokens`, and gives the longer caches and the likeliest next token.
  std::pair<Caches, Tensor> operator()(Caches caches, const Tensor& tokens) const {
    const Tensor positions = iota(place(tokens.extent(place))) + caches.at(0).keys.extent(past);
    Tensor x = gather(named(weight("token_embd"), {word, embed}), tokens, word);
    for (std::size_t i = 0; i < caches.size(); ++i) {
      const std::string layer = fmt::format("blk.{}.", i);
      x += attend(norm(x, layer + "attn_norm"), positions, caches[i], layer);
      const Tensor h = norm(x, layer + "ffn_norm");
      x += linear(silu(linear(h, layer + "ffn_gate")) * linear(h, layer + "ffn_up"),
                  layer + "ffn_down");
    }
    const Tensor last = norm(slice(x, place, -1, x.extent(place)), "output_norm");
    const bool is_tied = !file_.tensors.contains("output.weight");
    return {caches, argmax(linear(last, is_tied ? "token_embd" : "output"), embed)};
  }

 private:
  [[nodiscard]] const GgufValue& setting(const std::string& key) const {
    if (!file_.metadata.contains(key)) throw Error("the model has no key " + key);
    return file_.metadata.at(key);
  }

  [[nodiscard]] const Tensor& weight(const std::string& name) const {
    if (!file_.tensors.contains(name + ".weight")) throw Error("the model has no tensor " + name);
    return file_.tensors.at(name + ".weight");
  }

  [[nodiscard]] Tensor linear(const Tensor& x, const std::string& name) const {
    return contract(x, named(weight(name), {embed, input}), embed, input);
  }

  [[nodiscard]] Tensor norm(const Tensor& x, const std::string& name) const {
    const double epsilon = setting("llama.attention.layer_norm_rms_epsilon").number();
    return rms_norm(x, embed, epsilon) * named(weight(name), {embed});
  }

  /// The queries of a `group` share one head of keys and values.
  Tensor attend(const Tensor& x, const Tensor& positions, Cache& cache,
                const std::string& layer) const {
    const auto by_head = [&](const char* name) {
      return split(linear(x, layer + name), embed, {head(heads_), width(width_)});
    };
    const auto turned = [&](const Tensor& y) { return rotary(y, positions, width, rotary_); };
    const Tensor queries =
        split(linear(x, layer + "attn_q"), embed, {head(heads_), group(group_), width(width_)});
    cache.keys = concat({cache.keys, rename(turned(by_head("attn_k")), place, past)}, past);
    cache.values = concat({cache.values, rename(by_head("attn_v"), place, past)}, past);
    const Tensor recalled =
        attention(turned(queries), cache.keys, cache.values, place, past, width, {.causal = true});
    return linear(merge(recalled, {head, group, width}, embed), layer + "attn_output");
  }

  Gguf file_;
  std::int64_t heads_ = 0;
  std::int64_t group_ = 0;
  std::int64_t width_ = 0;
  RotaryOptions rotary_;
};

}  // namespace

int main(int count, char** words) try {
  if (count < 4) throw Error("usage: llama MODEL.gguf COUNT ID...");
  std::vector<std::int64_t> ids;
  for (int i = 3; i < count; ++i) ids.push_back(std::stoll(words[i]));

  set_tensor_options({.fast = true});
  const Llama model(load_gguf(words[1]));
  // One compilation serves the prompt and each token after it. The caches grow in place.
  const auto step = jit([&](Caches caches, const Tensor& x) { return model(std::move(caches), x); },
                        {.dynamic = {place, past}});
  Caches caches = model.empty_caches();
  Tensor tokens = Tensor::from(ids, {place(ids.size())});
  for (int left = std::stoi(words[2]); left > 0; --left) {
    std::tie(caches, tokens) = step(std::exchange(caches, {}), tokens);
    ids.push_back(tokens.item<std::int64_t>());
  }
  fmt::print("{}\n", fmt::join(ids, " "));
} catch (const std::exception& error) {
  fmt::print(stderr, "llama: {}\n", error.what());
  return 1;
}
