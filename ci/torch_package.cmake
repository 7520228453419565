# The target `torch`, from the Python package in HOOKPROOF_TORCH_DIR. LibTorch's own CMake files
# insist on the CUDA toolkit, which nothing here needs and a GPU machine may lack.
file(STRINGS ${HOOKPROOF_TORCH_DIR}/version.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" Torch_VERSION "${version_line}")

file(GLOB libraries ${HOOKPROOF_TORCH_DIR}/lib/lib*.so)
list(FILTER libraries INCLUDE REGEX "/lib(c10|c10_cuda|torch_cpu|torch_cuda)\\.so$")
add_library(torch INTERFACE IMPORTED)
target_include_directories(torch INTERFACE
  ${HOOKPROOF_TORCH_DIR}/include ${HOOKPROOF_TORCH_DIR}/include/torch/csrc/api/include)
# No symbol of the CUDA backend is used. It registers itself on being loaded.
target_link_options(torch INTERFACE LINKER:--no-as-needed,--allow-shlib-undefined)
target_link_libraries(torch INTERFACE ${libraries})
