// Reads Fashion-MNIST's test set from its gzipped IDX files.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <zlib.h>

namespace fashion {

inline constexpr std::uint32_t image_count = 10'000;
inline constexpr std::uint32_t side = 28;

struct TestSet {
  std::vector<float> pixels; ///< from 0 to 1
  std::vector<std::uint8_t> labels;

  const float* image(std::size_t i) const { return &pixels[i * side * side]; }
};

/// An IDX file of bytes starts with big-endian words: 0x800 plus its rank, then its extents.
inline std::vector<std::uint8_t> read_idx(const std::string& path,
                                          const std::vector<std::uint32_t>& shape) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file)
    throw std::runtime_error(
        path +
        ": cannot open the file; install Debian's dataset-fashion-mnist, or set FASHION_MNIST_DIR");
  const auto read = [&](std::size_t count) {
    std::vector<std::uint8_t> bytes(count);
    if (gzfread(bytes.data(), 1, count, file.get()) != count)
      throw std::runtime_error(path + ": the file is truncated or damaged");
    return bytes;
  };
  const auto expect = [&](std::size_t wanted) {
    std::size_t word = 0;
    for (const std::uint8_t byte : read(4)) word = word * 256 + byte;
    if (word != wanted) throw std::runtime_error(path + ": this is not Fashion-MNIST's test set");
  };

  expect(0x800 + shape.size());
  std::size_t count = 1;
  for (const std::uint32_t extent : shape) {
    expect(extent);
    count *= extent;
  }
  return read(count);
}

inline TestSet read_test_set(const std::string& folder) {
  TestSet data;
  for (const std::uint8_t level :
       read_idx(folder + "/t10k-images-idx3-ubyte.gz", {image_count, side, side}))
    data.pixels.push_back(static_cast<float>(level) / 255);
  data.labels = read_idx(folder + "/t10k-labels-idx1-ubyte.gz", {image_count});
  return data;
}

} // namespace fashion
