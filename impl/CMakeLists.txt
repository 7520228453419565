# hookchain configures, builds and installs alone: cmake -S impl -B build
cmake_minimum_required(VERSION 3.25)
project(hookchain VERSION 0.1.0 LANGUAGES CXX)

include(GNUInstallDirs)
if(NOT TARGET torch)
  find_package(Torch 2.8 REQUIRED)
endif()

# The chain needs no LibTorch header, so that it can be stressed under ThreadSanitizer alone.
set(chain src/call.cpp src/chain.cpp src/handle.cpp src/registry.cpp src/state.cpp)
list(TRANSFORM chain PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(hookchain STATIC ${chain}
  src/cache.cpp src/gradient.cpp src/saved.cpp src/select.cpp src/slot.cpp src/stock.cpp
  src/store.cpp src/temporary.cpp src/tree.cpp src/walk.cpp src/weight.cpp src/weight_norm.cpp
  src/weights.cpp src/write_watch.cpp)
add_library(hookchain::hookchain ALIAS hookchain)
set_property(TARGET hookchain PROPERTY CHAIN_SOURCES ${chain})
set_target_properties(hookchain PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(hookchain PUBLIC cxx_std_20)
target_include_directories(hookchain PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(hookchain PUBLIC torch)
# conda's LibTorch needs the libstdc++ beside it, which may be newer than the compiler's.
if(EXISTS ${TORCH_INSTALL_PREFIX}/lib/libstdc++.so)
  target_link_directories(hookchain PUBLIC $<BUILD_INTERFACE:${TORCH_INSTALL_PREFIX}/lib>)
endif()

install(TARGETS hookchain EXPORT hookchainTargets)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT hookchainTargets NAMESPACE hookchain:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hookchain)
install(FILES hookchainConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hookchain)
