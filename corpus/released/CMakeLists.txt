# The first release's C++ examples must still build and pass. They use the public API only.
foreach(example grad_cam manual resnet transformer)
  add_executable(released_1_${example} 1/hookchain/${example}.cpp)
  target_link_libraries(released_1_${example} PRIVATE hookchain::hookchain)
  use_torch_headers(released_1_${example})
  add_test(NAME released.example_${example} COMMAND released_1_${example})
endforeach()

add_executable(released_1_own_registry 1/cpp-adapter/own_registry.cpp)
target_link_libraries(released_1_own_registry PRIVATE hookproof::adapter)

add_python_tests(released tests/test_release_1.py SECONDS 30)
