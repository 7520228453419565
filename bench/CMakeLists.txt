# It needs no Google Benchmark, which a GPU machine with no network may lack.
add_executable(offload_bench offload_bench.cpp)
target_link_libraries(offload_bench PRIVATE hookchain hookproof_hookchain)
use_torch_headers(offload_bench)

add_executable(search_bench search_bench.cpp)
target_link_libraries(search_bench PRIVATE hookproof_guide hookproof_search hookproof_seeded)

find_package(benchmark ${required_if_strict})
if(NOT benchmark_FOUND)
  return()
endif()

add_executable(tree_bench tree_bench.cpp)
target_link_libraries(tree_bench PRIVATE hookchain benchmark::benchmark_main)
use_torch_headers(tree_bench)

if(TARGET _engine)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Embed ${required_if_strict})
endif()
if(Python_Development.Embed_FOUND)
  find_package(pybind11 CONFIG REQUIRED)
  add_executable(dispatch_bench dispatch_bench.cpp)
  target_link_libraries(dispatch_bench PRIVATE hookchain benchmark::benchmark pybind11::headers Python::Python)
  use_torch_headers(dispatch_bench)
  set_source_files_properties(dispatch_bench.cpp
    PROPERTIES COMPILE_DEFINITIONS PEERS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
endif()
