add_executable(own_registry own_registry.cpp)
target_link_libraries(own_registry PRIVATE hookproof::adapter)
