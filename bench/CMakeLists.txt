add_executable(tree_bench tree_bench.cpp)
target_link_libraries(tree_bench PRIVATE hookchain benchmark::benchmark_main)
use_torch_headers(tree_bench)
