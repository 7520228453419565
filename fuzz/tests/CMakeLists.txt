add_python_tests(campaigns test_campaigns.py)
add_python_tests(cluster test_cluster.py)
add_python_tests(libfuzzer test_libfuzzer.py)
set_tests_properties(campaigns cluster PROPERTIES COST 100)
