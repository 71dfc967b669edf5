#include <filesystem>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/weights.hpp>

#include "io/samples.hpp"

using namespace tenon;
using namespace tenon::detail::proto;

namespace {

std::string case_bytes(const std::string& file) {
  return support::read_file(support::source_path("tests/cases/" + file));
}

/// The sample's external tensor, as if its model lay in `folder`.
Tensor external_tensor(const support::ScratchFolder& folder, const std::string& location) {
  const std::string path = folder.write("model/weights.onnx", samples::bytes("weights.onnx"));
  Tensor tensor = read_model(path).graph.initializers.back();
  tensor.external_data.front() = {"location", location};
  return tensor;
}

} // namespace

TEST_CASE("ONNX tensors are read from typed fields, external data and sparse forms") {
  const Weights weights = onnx::load_weights(samples::path("weights.onnx"));
  samples::check_every_type(weights);
  samples::check_counting(weights.at("external"), "float32");
  CHECK(samples::values_of(weights.at("negative")) == std::vector<double>{-1, -128});
  for (const char* name : {"flat", "coordinates"})
    CHECK(samples::values_of(weights.at(name)) == std::vector<double>{0, 5, 0, 0, 0, 7});
}

TEST_CASE("messages are written as the reference library writes them") {
  for (const char* name : {"operators/gru_reset_placement", "operators/conv_same_with_dilation",
                           "dynamic/pagerank_loop"}) {
    const std::string tensor = case_bytes(name + std::string("/test_data_set_0/input_0.pb"));
    CHECK(serialize(parse_tensor(tensor)) == tensor);
  }
  const std::string model = case_bytes("dynamic/pagerank_loop/model.onnx");
  CHECK(serialize(parse_model(model)) == model);
}

TEST_CASE("an unsupported element type is refused by name") {
  Tensor tensor;
  tensor.name = "words";
  tensor.data_type = 8;
  CHECK_REFUSED(to_array(tensor), "tensor 'words': the element type string is not supported");
  CHECK(data_type_name(22) == "int4");
}

TEST_CASE("a truncated or foreign model is called what it is") {
  const std::string whole = case_bytes("operators/gru_reset_placement/model.onnx");
  for (std::size_t size = 1; size < whole.size(); ++size)
    CHECK_REFUSED(parse_model(whole.substr(0, size)), "truncated");
  CHECK_REFUSED(parse_model(""), "an empty file");
  CHECK_REFUSED(parse_model("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  CHECK_REFUSED(parse_model("<html><body>Not found</body></html>"), "an HTML page");
  CHECK_REFUSED(read_model(samples::path("checkpoint.pt")), "but a PyTorch checkpoint");
  CHECK_REFUSED(read_model(samples::path("types.safetensors")), "but a safetensors file");
  CHECK_REFUSED(read_model(samples::path("scalar.npy")), "but a NumPy .npy file");
}

TEST_CASE("graphs cannot nest without bound") {
  Model model;
  Graph* graph = &model.graph;
  for (int depth = 0; depth < max_nesting; ++depth) {
    Attribute& body = graph->nodes.emplace_back().attributes.emplace_back();
    body.kind = Attribute::Kind::g;
    graph = &body.graphs.emplace_back();
  }
  CHECK_REFUSED(parse_model(serialize(model)), "nested more than 64 deep");
}

TEST_CASE("external data stays within the model's folder") {
  const support::ScratchFolder folder;
  const std::string outside = folder.write("outside.data", samples::bytes("weights.data"));
  folder.write("model/nested/inside.data", samples::bytes("weights.data"));
  folder.write("model/short.data", "abc");
  std::filesystem::create_symlink(outside, folder.path("model/link.data"));

  samples::check_counting(to_array(external_tensor(folder, "nested/inside.data")), "float32");
  for (const std::string& location :
       {outside, std::string("../outside.data"), std::string("link.data")})
    CHECK_REFUSED(to_array(external_tensor(folder, location)), "outside the model's folder");
  CHECK_REFUSED(to_array(external_tensor(folder, "absent.data")), "absent.data' is missing");
  CHECK_REFUSED(to_array(external_tensor(folder, "short.data")), "truncated");
}

TEST_CASE("a failed download is not read as external data, however long it is") {
  const support::ScratchFolder folder;
  const std::string filler(200, ' ');
  folder.write("model/pointer.data", "version https://git-lfs.github.com/spec/v1\n" + filler);
  folder.write("model/page.data", "<!doctype HTML>" + filler);
  CHECK_REFUSED(to_array(external_tensor(folder, "pointer.data")), "a Git LFS pointer");
  CHECK_REFUSED(to_array(external_tensor(folder, "page.data")), "an HTML page");
}

TEST_CASE("a model too large for one file has its weights put beside it") {
  const Array large(DType::i32, {2000});
  large.set(1999, 7);
  Model model;
  model.graph.initializers = {to_tensor("a", large), to_tensor("b", large)};

  const support::ScratchFolder folder;
  write_model(folder.path("model.onnx"), model, 4000);
  CHECK(std::filesystem::file_size(folder.path("model.onnx")) < 4000);
  const Weights weights = onnx::load_weights(folder.path("model.onnx"));
  CHECK(samples::values_of(weights.at("a")) == samples::values_of(large));
  CHECK(samples::values_of(weights.at("b")) == samples::values_of(large));
}
