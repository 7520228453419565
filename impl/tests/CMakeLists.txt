# The top-level project adds this folder, so that hookchain alone needs no test dependency.
add_unit_tests(hookchain_test SOURCES diffusers_test.cpp gradient_test.cpp hooked_test.cpp
  registry_test.cpp select_test.cpp stock_test.cpp tree_test.cpp weights_test.cpp
  LIBRARIES hookchain)
use_torch_headers(hookchain_test)

add_library(plug_in MODULE plug_in.cpp)
target_link_libraries(plug_in PRIVATE hookchain)
use_torch_headers(plug_in)
set_target_properties(plug_in PROPERTIES DEFINE_SYMBOL "")
add_dependencies(hookchain_test plug_in)
set_source_files_properties(select_test.cpp PROPERTIES COMPILE_DEFINITIONS PLUG_IN="$<TARGET_FILE:plug_in>")

add_unit_tests(state_machine_test HAS_CUDA SOURCES state_machine_test.cpp
  LIBRARIES hookchain rapidcheck)
use_torch_headers(state_machine_test)

# A program of its own, because it replaces operator new.
add_unit_tests(allocation_test SOURCES allocation_test.cpp LIBRARIES hookchain)
use_torch_headers(allocation_test)

# The chain alone, with no LibTorch, under ThreadSanitizer.
get_target_property(chain hookchain CHAIN_SOURCES)
if(NOT HOOKPROOF_SANITIZE)
  add_unit_tests(threads_test SOURCES threads_test.cpp ${chain})
  target_include_directories(threads_test PRIVATE ../include)
  target_compile_options(threads_test PRIVATE -fsanitize=thread -O1 -g)
  target_link_options(threads_test PRIVATE -fsanitize=thread)
endif()

add_executable(cache_record cache_record.cpp)
target_link_libraries(cache_record PRIVATE hookchain)
use_torch_headers(cache_record)
add_python_tests(hookchain_cache test_cache.py)

add_library(saved_scope MODULE saved_scope.cpp)
target_link_libraries(saved_scope PRIVATE hookchain)
use_torch_headers(saved_scope)
set_target_properties(saved_scope PROPERTIES DEFINE_SYMBOL "")
add_python_tests(hookchain_saved test_saved.py)

add_python_tests(hookchain_install test_install.py)
add_python_tests(hookchain_lambdas test_lambdas.py)

foreach(example grad_cam resnet transformer)
  add_executable(example_${example} ../examples/${example}.cpp)
  target_link_libraries(example_${example} PRIVATE hookchain)
  use_torch_headers(example_${example})
  add_test(NAME example_${example} COMMAND example_${example})
endforeach()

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
