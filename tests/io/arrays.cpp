#include <filesystem>

#include <tenon/io/npy.hpp>
#include <tenon/io/output_file.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/io/scanner.hpp>

#include "io/samples.hpp"

using namespace tenon;
using namespace tenon::detail;

namespace {

std::string npy_with(const std::string& header, const std::string& data = "") {
  return join("\x93NUMPY\1", '\0', encode_unsigned(header.size(), 2), header, data);
}

std::string safetensors_with(const std::string& header, std::size_t data_size) {
  return encode_unsigned(header.size(), 8) + header + std::string(data_size, '\0');
}

} // namespace

TEST_CASE("an output file replaces the old one only when committed") {
  const support::ScratchFolder folder;
  const std::string path = folder.write("é = file", "old");
  {
    OutputFile abandoned(path);
    abandoned.write("new");
  }
  CHECK(support::read_file(path) == "old");
  write_file(path, "new");
  CHECK(support::read_file(path) == "new");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("writing through a link keeps the link") {
  const support::ScratchFolder folder;
  const std::string target = folder.write("target", "old");
  std::filesystem::create_symlink(target, folder.path("link"));
  write_file(folder.path("link"), "new");
  CHECK(support::read_file(target) == "new");
}

TEST_CASE("a file that cannot be opened is named, with the reason") {
  const support::ScratchFolder folder;
  CHECK_REFUSED(load_npy(folder.path("absent.npy")), "absent.npy: cannot open the file: No such");
  CHECK_REFUSED(load_npy(folder.path()), "Is a directory");
  CHECK_REFUSED(write_file(folder.path("absent/file"), ""), "absent/file: cannot write the file");
}

TEST_CASE(".npy is read in every version and order") {
  for (const char* name : {"version1.npy", "version2.npy", "version3.npy"})
    samples::check_counting(load_npy(samples::path(name)), "float32");
  samples::check_counting(load_npy(samples::path("fortran_big_endian.npy")), "int16");

  const Array scalar = load_npy(samples::path("scalar.npy"));
  CHECK(samples::type_of(scalar) == "float64[]");
  CHECK(scalar.get<double>(0) == 2.5);
  CHECK(samples::type_of(load_npy(samples::path("empty.npy"))) == "uint8[0,3]");
}

TEST_CASE("the bfloat16 of ml_dtypes is read from .npy") {
  const Array read = parse_npy(
      npy_with("{'descr': '<V2', 'fortran_order': False, 'shape': (2,), }", "\x80\x3f\x20\xc0"));
  CHECK(samples::type_of(read) == "bfloat16[2]");
  CHECK(read.get<float>(0) == 1);
  CHECK(read.get<float>(1) == -2.5F);
}

TEST_CASE(".npy is written as NumPy writes it") {
  const support::ScratchFolder folder;
  for (const char* name : {"version1.npy", "scalar.npy", "empty.npy"}) {
    save_npy(folder.path(name), load_npy(samples::path(name)).view());
    CHECK(support::read_file(folder.path(name)) == samples::bytes(name));
  }
  save_npy(folder.path("wide.npy"), Array::of<BFloat16>({1}, {BFloat16(1.5F)}).view());
  CHECK(load_npy(folder.path("wide.npy")).values<float>()[0] == 1.5F);
}

TEST_CASE("a bad .npy file is refused with the cause") {
  const std::string whole = samples::bytes("version1.npy");
  for (std::size_t size = 6; size < whole.size(); ++size)
    CHECK_REFUSED(parse_npy(whole.substr(0, size)), "truncated");
  CHECK_REFUSED(parse_npy(whole + "x"), "extra data");
  CHECK_REFUSED(load_npy(samples::path("strings.npy")), "(strings) is not supported");
  CHECK_REFUSED(load_npy(samples::path("plain.npz")), "but a NumPy .npz archive");
  CHECK_REFUSED(parse_npy(npy_with("{'descr': '<f4'}")), "lacks");
  CHECK_REFUSED(parse_npy(npy_with("{'shape': (-1,)}")), "expected a size");
  CHECK_REFUSED(parse_npy(npy_with("{'descr': '<f4', 'fortran_order': False, "
                                   "'shape': (4294967296, 4294967296)}")),
                "too many elements");
}

TEST_CASE("safetensors is read and written in every element type") {
  WeightsMetadata metadata;
  const Weights weights = load_weights(samples::path("types.safetensors"), &metadata);
  samples::check_every_type(weights);
  CHECK(weights.at("é \"😀\"\n").size() == 0);
  CHECK(metadata == WeightsMetadata{{"format", "pt"}});

  const support::ScratchFolder folder;
  save_weights(folder.path("copy"), weights, {{"note", "a\\b"}});
  WeightsMetadata copied;
  const Weights copy = load_weights(folder.path("copy"), &copied);
  samples::check_every_type(copy);
  CHECK(copy.contains("é \"😀\"\n"));
  CHECK(copied == WeightsMetadata{{"note", "a\\b"}});
}

TEST_CASE("safetensors names may be escaped, and unknown keys are passed over") {
  const Weights weights = parse_safetensors(safetensors_with(
      R"({"\u00e9\ud83d\ude00":{"x":[1,{"y":null}],"dtype":"U8","shape":[],"data_offsets":[0,1]}})",
      1));
  CHECK(weights.contains("é😀"));
}

TEST_CASE("an inconsistent safetensors file is refused with the cause") {
  const std::string whole = samples::bytes("types.safetensors");
  for (std::size_t size = 9; size < whole.size(); ++size)
    CHECK_REFUSED(parse_safetensors(whole.substr(0, size)), "truncated");

  const auto parse = [](const std::string& members, std::size_t data_size) {
    return parse_safetensors(safetensors_with("{" + members + "}", data_size));
  };
  const std::string pair = R"(:{"dtype":"U8","shape":[2],"data_offsets":[0,2]})";
  CHECK_REFUSED(parse("\"a\"" + pair, 3), "3 bytes of data, but its tensors take 2");
  CHECK_REFUSED(parse("\"a\"" + pair + ",\"a\"" + pair, 2), "listed twice");
  CHECK_REFUSED(parse("\"a\"" + pair + ",\"b\"" + pair, 4), "tensor 'b': its data overlaps");
  CHECK_REFUSED(parse(R"("a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]})", 4),
                "takes 8 bytes");
  CHECK_REFUSED(parse(R"("a":{"x":)" + std::string(1000, '['), 0), "nesting");
}

TEST_CASE("a foreign file given as weights is called what it is") {
  CHECK_REFUSED(load_weights(samples::path("checkpoint.pt")), "but a PyTorch checkpoint");
  CHECK_REFUSED(load_weights(samples::path("weights.onnx")), "tenon::onnx::load_weights");
  CHECK_REFUSED(parse_safetensors("version https://git-lfs.github.com/spec/v1\n"),
                "Git LFS pointer");
  CHECK_REFUSED(parse_safetensors("\n<!DOCTYPE html><title>404</title>"), "an HTML page");
  CHECK_REFUSED(parse_safetensors(""), "an empty file");
}
