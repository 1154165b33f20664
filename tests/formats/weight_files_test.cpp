// safetensors, and ONNX files with new weights. tests/python/train/test_train.py has ONNX's own
// reader check the latter.

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <cstring>

#include "base/dtype.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/onnx/weights/write.hpp"
#include "formats/safetensors.hpp"
#include "support/onnx_messages.hpp"
#include "support/temporary_folder.hpp"

namespace plait {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string file_of(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string bytes_of(const Array& array) {
  return {static_cast<const char*>(array.data()), array.bytes()};
}

TEST(Safetensors, KeepsEveryDtypeAligned) {
  const TemporaryFolder folder;
  std::map<std::string, Array> arrays = {{"empty", Array::allocate(DType::f32, {0, 2})},
                                         {"scalar", Array::from<double>({2.5}, {})}};
  for (const DType dtype : all_dtypes) {
    Array& array = arrays[std::string(to_string(dtype))] = Array::allocate(dtype, {1, 3});
    auto* const bytes = static_cast<std::uint8_t*>(array.data());
    for (std::size_t i = 0; i < array.bytes(); ++i) bytes[i] = dtype == DType::boolean ? i % 2 : i;
  }
  const Safetensors written = {{arrays.begin(), arrays.end()}, {{"note", "\"é\"\n"}}};
  write_safetensors(folder / "all", written);

  const Safetensors read = read_safetensors(folder / "all");
  EXPECT_EQ(read.metadata, written.metadata);
  EXPECT_EQ(read.arrays.size(), arrays.size());
  for (const auto& [name, array] : read.arrays) {
    EXPECT_EQ(array.dtype(), arrays.at(name).dtype());
    EXPECT_EQ(array.shape(), arrays.at(name).shape());
    EXPECT_EQ(bytes_of(array), bytes_of(arrays.at(name)));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.data()) % byte_size(array.dtype()), 0);
  }
}

TEST(Safetensors, WritesWhatTheFormatSpecifies) {
  const TemporaryFolder folder;
  write_safetensors(folder / "file", {{{"w", Array::from<std::int16_t>({1, 258}, {2})}}});
  EXPECT_EQ(folder.read("file"),
            file_of(R"({"w":{"data_offsets":[0,4],"dtype":"I16","shape":[2]}}  )", {1, 0, 2, 1}));
}

TEST(Safetensors, RefusesNamesThatItCannotStore) {
  const TemporaryFolder folder;
  const std::vector<std::pair<NamedArrays, std::string>> cases = {
      {{{"w", {}}, {"w", {}}}, "two tensors"},
      {{{"__metadata__", {}}}, "cannot be named"},
      {{{"\xff", {}}}, "UTF-8"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { write_safetensors(folder / "file", {bad.first}); },
                ThrowsMessage<Error>(HasSubstr(bad.second)));
    EXPECT_FALSE(exists(folder / "file"));
  }
}

TEST(Safetensors, SaysWhatIsWrongWithAFile) {
  const auto entry = [](const std::string& dtype, const std::string& shape,
                        const std::string& range) {
    return R"("w":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + range +
           "}";
  };
  const std::string good = entry("U8", "[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not a safetensors file"},
      {"PK\3\4 is a zip archive", "not a safetensors file"},
      {file_of("{" + good + "}").substr(0, 20), "truncated"},
      {file_of("{" + good + "}", "a"), "truncated: tensor \"w\""},
      {file_of("{" + good + "}", "abc"), "1 bytes follow"},
      {file_of("{" + good, "ab"), "not valid JSON"},
      {file_of("{" + good + "," + good + "}", "ab"), "\"w\" twice"},
      {file_of("{" + good + ",\"v" + good.substr(2) + "}", "ab"), "starts at byte 0"},
      {file_of("{\"w\":" + std::string(100000, '[')), "nested too deeply"},
      {file_of(R"({"w":3})"), "no dtype"},
      {file_of(R"({"__metadata__":{"epoch":3}})"), "\"epoch\" is not a string"},
      {file_of("{" + entry("F8_E4M3", "[2]", "[0,2]") + "}", "ab"), "F8_E4M3 is not supported"},
      {file_of("{" + entry("U8", "[-2]", "[0,2]") + "}", "ab"), "not a count"},
      {file_of("{" + entry("U8", "[4294967296,4294967296]", "[0,0]") + "}"), "too large"},
      {file_of("{" + entry("F32", "[2]", "[0,2]") + "}", "ab"), "needs 8 bytes"},
      {file_of("{" + entry("U8", "[2]", "[1,3]") + "}", "abc"), "starts at byte 1"},
      {file_of("{" + entry("BOOL", "[2]", "[0,2]") + "}", "ab"), "neither 0 nor 1"},
      {file_of(R"({"__metadata__":{"plait.axes":"3"}})"), "not lists of axes"},
      {file_of(R"({"__metadata__":{"plait.axes":"{\"w\":[\"a\",\"b\"]}"},)" + good + "}", "ab"),
       "has rank 1"},
  };
  const TemporaryFolder folder;
  for (const auto& [contents, words] : cases) {
    const std::filesystem::path path = folder.write("bad", contents);
    EXPECT_THAT([&] { load_safetensors(path); },
                ThrowsMessage<Error>(AllOf(HasSubstr(path.string()), HasSubstr(words))));
  }
}

constexpr Axis row{"row"}, column{"column"};

struct Layer {
  Tensor weight;
  std::vector<Tensor> extras;
  PLAIT_FIELDS(weight, extras)
};

Tensor one_to_six(const Shape& shape) { return Tensor::from<float>({1, 2, 3, 4, 5, 6}, shape); }

TEST(TreeFiles, KeepPathsAndAxesAndLineAxesUpByName) {
  const TemporaryFolder folder;
  const Layer layer = {one_to_six({row(2), column(3)}), {one_to_six({6}) * 2}};
  save_safetensors(folder / "layer", layer);

  const std::map<std::string, Tensor> stored = load_safetensors(folder / "layer");
  EXPECT_EQ(stored.at("weight").shape(), layer.weight.shape());
  EXPECT_THAT(stored.at("extras.0").to_vector<float>(), ElementsAre(2, 4, 6, 8, 10, 12));

  const Layer turned = {zeros({column(3), row(2)}), {zeros({6})}};
  const Layer loaded = load_safetensors(folder / "layer", turned);
  EXPECT_EQ(loaded.weight.shape(), turned.weight.shape());
  EXPECT_THAT(loaded.weight.to_vector<float>(), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST(TreeFiles, LoadAnotherWritersUnalignedTensorsByPosition) {
  const TemporaryFolder folder;
  const std::string header = R"({"weight":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}})";
  ASSERT_NE(header.size() % sizeof(float), 0);
  const auto path =
      folder.write("other", file_of(header, bytes_of(Array::from<float>({7, 8}, {2}))));
  const Layer loaded = load_safetensors(path, Layer{zeros({row(1), column(2)})});
  EXPECT_THAT(loaded.weight.axes(), ElementsAre(row, column));
  EXPECT_THAT(loaded.weight.to_vector<float>(), ElementsAre(7, 8));
}

TEST(TreeFiles, NameTheTensorThatDoesNotFit) {
  const TemporaryFolder folder;
  const Tensor weight = one_to_six({row(2), column(3)});
  const Tensor extra = one_to_six({6});
  save_safetensors(folder / "layer", Layer{weight, {extra}});
  const std::vector<std::pair<Layer, std::string>> cases = {
      {{weight, {extra, extra}}, "\"extras.1\" is missing"},
      {{weight, {}}, "\"extras.0\" has no place"},
      {{weight, {zeros({6}, DType::f64)}}, "\"extras.0\" is f32[6], but f64[6]"},
      {{weight, {zeros({2, 3})}}, "\"extras.0\" is f32[6], but f32[2, 3]"},
      {{zeros({row(3), column(2)}), {extra}}, "\"weight\" is f32[row: 2, column: 3]"},
      {{zeros({row(2), Axis("depth")(3)}), {extra}}, "but f32[row: 2, depth: 3]"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { return load_safetensors(folder / "layer", bad.first); },
                ThrowsMessage<Error>(HasSubstr(bad.second)));
  }
}

/// A model that gives "a", whose weights "a" and "b" are the halves of "model.onnx.data".
std::string model_with_external_weights(std::int64_t length) {
  using onnx::wire::Writer;
  Writer graph;
  graph.add_message(12, Writer().add_bytes(1, "a"));
  for (const std::string name : {"a", "b"}) {
    Writer tensor;
    tensor.add_integer(1, length);
    tensor.add_integer(2, 2);  // u8
    tensor.add_bytes(8, name);
    tensor.add_integer(14, 1);
    const std::map<std::string, std::string> place = {
        {"location", "model.onnx.data"}, {"offset", std::to_string(name == "a" ? 0 : length)}};
    for (const auto& [key, value] : place) {
      tensor.add_message(13, Writer().add_bytes(1, key).add_bytes(2, value));
    }
    graph.add_message(5, tensor);
  }
  return onnx::model_of_graph(graph);
}

TEST(OnnxWriter, GivesAModelThatIsTooLargeADataFileOfItsOwn) {
  constexpr std::int64_t length = 1000;
  const TemporaryFolder folder;
  const std::string old_data = std::string(length, 'a') + std::string(length, 'b');
  folder.write("model.onnx.data", old_data);
  const auto path = folder.write("model.onnx", model_with_external_weights(length));
  const onnx::Source source = onnx::import_model(map_file(path), path).source;
  const Array tuned = Array::from(std::vector<std::uint8_t>(length, 'c'), {length});

  EXPECT_THAT([&] { write_with_weights(path, source, {{"c", tuned}}); },
              ThrowsMessage<Error>(HasSubstr("no weight \"c\"")));
  EXPECT_THAT([&] { write_with_weights(path, source, {{"a", Array()}}); },
              ThrowsMessage<Error>(HasSubstr("is u8[1000], not f32[0]")));
  create_directory(folder / "taken");
  EXPECT_THROW(write_with_weights(folder / "taken", source, {}, length), Error);
  EXPECT_FALSE(exists(folder / "taken.data"));

  write_with_weights(path, source, {{"a", tuned}}, length);
  EXPECT_EQ(folder.read("model.onnx.data"), old_data);
  remove(folder / "model.onnx.data");
  EXPECT_LE(file_size(path), length);
  const std::vector<Weight> weights = list_weights(onnx::import_model(map_file(path), path).source);
  ASSERT_EQ(weights.size(), 2);
  EXPECT_EQ(bytes_of(weights[0].value), std::string(length, 'c'));
  EXPECT_EQ(bytes_of(weights[1].value), std::string(length, 'b'));
}

}  // namespace
}  // namespace plait
