// Samples two EP widths, and prices the same samples on another GPU.
#include <iostream>
#include <moecarlo/moecarlo.hpp>

namespace {

void print(const moecarlo::Results& results) {
  for (const moecarlo::Summary& point : results.points) {
    std::cout << point.texts.at("hardware") << " EP" << point.numbers.at("ep") << ": max/mean "
              << point.numbers.at("max_over_mean") << ", " << point.numbers.at("expert_ms") << " ms\n";
  }
}

}  // namespace

int main() {
  try {
    const moecarlo::Keys keys{{"model", "deepseek-v4.1-flash"}, {"ep", "8,64"}, {"requests_per_gpu", "64"}};
    print(moecarlo::run(keys, {"example.h5"}));
    print(moecarlo::analyze("example.h5", {{"hardware", "h200"}}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
