add_python_tests(released tests/test_release_1.py SECONDS 30)
