include(CMakeFindDependencyMacro)
find_dependency(Torch)
include(${CMAKE_CURRENT_LIST_DIR}/hookchainTargets.cmake)

# conda's LibTorch needs the libstdc++ beside it, which may be newer than the compiler's.
if(EXISTS "${TORCH_INSTALL_PREFIX}/lib/libstdc++.so")
  target_link_directories(hookchain::hookchain INTERFACE "${TORCH_INSTALL_PREFIX}/lib")
endif()
