"""No test can reach Yahoo."""

import socket

import pytest


def test_a_real_request_fails_before_it_connects():
    import yfinance  # noqa: F401, I001
    import curl_cffi.requests
    import requests

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for session in (curl_cffi.requests.Session(), requests.Session()):
            with pytest.raises(pytest.fail.Exception, match="fake_yahoo"):
                session.get(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=1)
        with pytest.raises(BlockingIOError):
            server.accept()
