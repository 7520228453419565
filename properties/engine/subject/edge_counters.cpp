// Code that is compiled with edge counters calls these two functions as it starts. Nothing else
// defines them unless a sanitizer or libFuzzer is linked.
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] void __sanitizer_cov_8bit_counters_init(std::uint8_t* /*start*/,
                                                      std::uint8_t* /*stop*/) {}
[[gnu::weak]] void __sanitizer_cov_pcs_init(const void* /*start*/, const void* /*stop*/) {}
}
// NOLINTEND(bugprone-reserved-identifier)
