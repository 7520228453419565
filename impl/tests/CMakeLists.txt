# The top-level project adds this folder, so that hookchain alone needs no test dependency.
add_unit_tests(hookchain_test SOURCES hooked_test.cpp registry_test.cpp tree_test.cpp
  LIBRARIES hookchain)
use_torch_headers(hookchain_test)

# The manual's example is compiled and run as it is printed.
set(manual ${PROJECT_SOURCE_DIR}/docs/hookchain.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} text)
string(REGEX MATCH "```cpp\n([^`]*)```" example "${text}")
file(CONFIGURE OUTPUT example.cpp CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(hookchain_example ${CMAKE_CURRENT_BINARY_DIR}/example.cpp)
target_link_libraries(hookchain_example PRIVATE hookchain)
use_torch_headers(hookchain_example)
add_test(NAME hookchain_example COMMAND hookchain_example)
