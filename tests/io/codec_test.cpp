#include "io/store/codec.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>

#include "io/formats/hdf5/hdf5.hpp"
#include "sim/stream.hpp"
#include "tests/support/statistics.hpp"

namespace moecarlo::test {

TEST_CASE("chunks of every width are read back, by us and by HDF5's own filters") {
  const auto path = std::filesystem::temp_directory_path() / fmt::format("moecarlo-codec-{}.h5", getpid());
  const auto lock = h5::lock();
  const h5::Handle file = h5::create_file(path);
  std::filesystem::remove(path);
  Stream stream(StreamKey{1});
  for (unsigned bits = 0; bits <= 31; ++bits) {
    std::vector<int32_t> values(1 + stream.below(2000));
    for (int32_t& value : values) value = static_cast<int32_t>(stream() % (uint64_t{1} << bits)) - 1;
    const std::string chunk = encode_chunk(values, values.size());
    std::vector<int32_t> read(values.size());
    for_each_target([&] {
      CHECK(encode_chunk(values, values.size()) == chunk);
      decode_chunk(encode_chunk(values, values.size() + 50), read);
      CHECK(read == values);
    });

    const std::array<hsize_t, 1> shape{values.size()};
    const std::string name = std::to_string(bits);
    h5::check(H5Dwrite_chunk(
        h5::create_dataset(file, name, H5T_NATIVE_INT32, shape, h5::Filters::kPackedAndChecksum, shape[0]),
        H5P_DEFAULT, 0, std::array<hsize_t, 1>{}.data(), chunk.size(), chunk.data()));
    std::ranges::fill(read, -7);
    h5::check(H5Dread(h5::open(file, name), H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, read.data()));
    CHECK(read == values);
  }
}

TEST_CASE("any changed byte fails the checksum") {
  std::vector<int32_t> values{5, 0, 900, 31, 7, 7, 7, 7, 12};
  const std::string chunk = encode_chunk(values, values.size());
  for (size_t at = 0; at < chunk.size(); ++at) {
    std::string changed = chunk;
    changed[at] = static_cast<char>(~changed[at]);
    CHECK_THROWS_AS(decode_chunk(changed, values), DamagedData);
  }
}

}  // namespace moecarlo::test
