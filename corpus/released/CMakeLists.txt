add_python_tests(released tests/test_release_1.py SECONDS 30)
add_python_tests(released.2 tests/test_release_2.py SECONDS 15)
