add_python_tests(campaigns test_campaigns.py SECONDS 55)
add_python_tests(cluster test_cluster.py HAS_LONG SECONDS 65)
add_python_tests(page test_page.py SECONDS 15)
add_python_tests(libfuzzer test_libfuzzer.py SECONDS 10)
