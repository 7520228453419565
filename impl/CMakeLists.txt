# hookchain configures, builds and installs alone: cmake -S impl -B build
cmake_minimum_required(VERSION 3.25)
project(hookchain VERSION 0.1.0 LANGUAGES CXX)

include(GNUInstallDirs)
if(NOT TARGET torch)
  find_package(Torch 2.8 REQUIRED)
endif()

add_library(hookchain STATIC
  src/call.cpp src/chain.cpp src/children.cpp src/directory.cpp src/hook.cpp src/registry.cpp
  src/state.cpp src/tree.cpp src/tree_index.cpp)
add_library(hookchain::hookchain ALIAS hookchain)
set_target_properties(hookchain PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(hookchain PUBLIC cxx_std_20)
target_include_directories(hookchain PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(hookchain PUBLIC torch)

install(TARGETS hookchain EXPORT hookchainTargets)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT hookchainTargets NAMESPACE hookchain:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hookchain)
install(FILES hookchainConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hookchain)
