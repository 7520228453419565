add_executable(own_registry own_registry.cpp)
target_link_libraries(own_registry PRIVATE hookproof::adapter)

add_unit_tests(network_test SOURCES network_test.cpp LIBRARIES hookproof::network hookchain)
use_torch_headers(network_test)
