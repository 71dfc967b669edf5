// Files as model hubs and PyTorch leave them.
#include <filesystem>

#include <tenon/io/onnx/weights.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/io/scanner.hpp>

#include "io/samples.hpp"

using namespace tenon;
using detail::join;
namespace fs = std::filesystem;

namespace {

/// Laid out as huggingface_hub 2.8 does it.
struct HubCache : support::ScratchFolder {
  void link(const std::string& name, const std::string& target) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    fs::remove(path(name));
    fs::create_symlink(target, path(name));
  }

  /// Returns the path of a sample in the snapshot. Its hash repeats `digit`.
  std::string add(const std::string& repository, const std::string& sample, char digit,
                  bool is_shared) const {
    const std::string hash(64, digit);
    const std::string blob = join(repository, "/blobs/", hash);
    const std::string entry = join("blobs/", digit, digit, '/', hash);
    write(is_shared ? entry : blob, samples::bytes(sample));
    if (is_shared) link(blob, "../../" + entry);
    const std::string name = join(repository, "/snapshots/main/onnx/", sample);
    link(name, "../../../blobs/" + hash);
    return path(name);
  }
};

Array scalar(float value) { return Array::of<float>({}, {value}); }

} // namespace

TEST_CASE("external data opens in Hugging Face's cache, whichever files are in its shared store") {
  for (const int shared : {0, 1, 2, 3}) {
    const HubCache cache;
    const std::string model = cache.add("models--a--b", "weights.onnx", 'a', shared % 2 == 1);
    cache.add("models--a--b", "weights.data", 'b', shared >= 2);
    cache.link("project/mine.onnx", model);
    for (const std::string& path : {model, cache.path("project/mine.onnx")})
      samples::check_counting(onnx::load_weights(path).at("external"), "float32");
  }
}

TEST_CASE("a link from that cache to any other file is refused") {
  const HubCache cache;
  const std::string model = cache.add("models--a--b", "weights.onnx", 'a', true);
  const std::string data = samples::bytes("weights.data");
  const std::string snapshot_link = "models--a--b/snapshots/main/onnx/weights.data";
  const std::string hash(64, 'a');
  // Another repository's files, in the store and outside it.
  for (const char digit : {'c', 'd'}) {
    cache.link(snapshot_link,
               fs::canonical(cache.add("models--other", "weights.data", digit, digit == 'c')));
    CHECK_REFUSED(onnx::load_weights(model), "outside the model's folder");
  }
  for (const std::string& other : {join("token"), join("blobs/notes"), "blobs/aa/" + hash + ".refs",
                                   "elsewhere/blobs/aa/" + hash}) {
    cache.link("models--a--b/blobs/etag", cache.write(other, data));
    for (const std::string& target : {cache.path(other), join("../../../blobs/etag")}) {
      cache.link(snapshot_link, target);
      CHECK_REFUSED(onnx::load_weights(model), "outside the model's folder");
    }
  }
}

TEST_CASE("tied weights appear under each name, and other notes name no weight") {
  const support::ScratchFolder folder;
  save_weights(folder.path("tied"), {{"embed", scalar(1)}, {"pt", scalar(2)}, {"3", scalar(3)}},
               {{"head", "embed"}, {"format", "pt"}, {"epoch", "3"}, {"pt", "embed"}, {"a", "b"}});
  const Weights weights = load_weights(folder.path("tied"));
  CHECK(weights.size() == 4);
  CHECK(weights.at("head").data() == weights.at("embed").data());
  CHECK(weights.at("pt").get<float>(0) == 2);
}

TEST_CASE("shards are read through their index, or their folder") {
  const support::ScratchFolder folder;
  CHECK_REFUSED(load_weights(folder.path()), "has no safetensors file");
  save_weights(folder.path("one.safetensors"), {{"a", scalar(1)}, {"b", scalar(-1)}});
  CHECK(load_weights(folder.path()).size() == 2);
  save_weights(folder.path("two.safetensors"), {{"b", scalar(2)}});
  CHECK_REFUSED(load_weights(folder.path()), "2 files that end in .safetensors");

  const auto index_with = [&](const std::string& more) {
    return folder.write("model.safetensors.index.json",
                        R"({"metadata": {"total_size": 8, "tied": "b"}, "weight_map": {)" + more +
                            R"("a": "one.safetensors", "b": "two.safetensors"}})");
  };
  for (const std::string& path : {index_with(""), folder.path()}) {
    const Weights weights = load_weights(path);
    CHECK(weights.size() == 3);
    CHECK(weights.at("a").get<float>(0) == 1);
    CHECK(weights.at("b").get<float>(0) == 2);
    CHECK(weights.at("tied").data() == weights.at("b").data());
  }
  CHECK_REFUSED(load_weights(index_with(R"("c": "two.safetensors",)")), "lacks the tensor 'c'");
  CHECK_REFUSED(load_weights(index_with(R"("c": "three",)")), "three' is missing");
  CHECK_REFUSED(load_weights(index_with(R"("c": "../x",)")), "outside the model's folder");
  CHECK_REFUSED(load_weights(folder.write("config.json", "{}")), "no weight_map");
}

TEST_CASE("a header may start with space, and list a type that Tenon lacks") {
  const std::string header = std::string(600, ' ') + R"(
      {"scale": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]},
       "bytes": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]}})";
  const Weights weights =
      detail::parse_safetensors(detail::encode_unsigned(header.size(), 8) + header + "xyz");
  CHECK(!weights.at("scale").has_value());
  CHECK(weights.at("bytes").get<int>(0) == 'z');
}
