"""One test's traffic: who answers it, what is kept of it, and its result. Nothing here knows pytest.

The `Dispatcher` hands each intercepted call to the running test's `Session`, or to a guard if it belongs to no test.
The session asks its `Responder` for an `Answer`, and logs the request for the assessment.
"""
