"""Linear and mixed-integer programs, solved by HiGHS. Only `solver` imports highspy."""
